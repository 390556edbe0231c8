# Hurdle and zero-inflated models from pscl, with sandwich and marginaleffects.
suppressMessages({library(pscl); library(sandwich); library(marginaleffects)})
options(marginaleffects_safe = FALSE)
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
students <- transform(read("biochemists"), w = 1 + kid5, years = 1 + ment %% 3, lab = seq_along(art) %% 60)
# Given weights, zeroinfl stops short of the negative binomial's maximum, so rows are repeated.
repeated <- rbind(students, students[rep(seq_len(nrow(students)), students$w - 1), ])
quine <- read("quine")

fit <- function(model, dist, formula, data, ...) {
  control <- if (model == "hurdle") hurdle.control else zeroinfl.control
  do.call(if (model == "hurdle") hurdle else zeroinfl, list(
    formula, data, dist = dist, ..., control = control(reltol = 1e-16, maxit = 50000)))
}
errors <- function(covariance) unname(sqrt(diag(covariance)))
log_theta <- function(fit) if (fit$dist[[1]] == "negbin") unname(log(fit$theta))
basics <- function(fit) list(
  coef = c(unname(coef(fit)), log_theta(fit)), se = c(errors(vcov(fit)), unname(fit$SE.logtheta)),
  loglik = c(logLik(fit)), aic = AIC(fit), df_resid = fit$df.residual,
  response = unname(predict(fit)[1:12]), count = unname(predict(fit, type = "count")[1:12]),
  p_zero = unname(predict(fit, type = "prob")[1:12, 1]))

results <- list()
for (model in c("hurdle", "zero_inflation")) for (dist in c("poisson", "negbin")) {
  full <- fit(model, dist, art ~ fem + mar + kid5 + phd + ment | fem + ment, students)
  smaller <- function(formula) c(2 * (logLik(full) - logLik(fit(model, dist, formula, students))))
  case <- list(
    full = basics(full),
    lr_count_kid5 = smaller(art ~ fem + mar + phd + ment | fem + ment),
    lr_zero_fem = smaller(art ~ fem + mar + kid5 + phd + ment | ment),
    pearson = unname(residuals(full, "pearson")[c(1:6, 900:905)]),
    probabilities = unname(predict(full, type = "prob", at = 0:60)[c(1, 500, 915), ]),
    effects = as.data.frame(avg_slopes(full, variables = c("fem", "ment")))[
      c("term", "estimate", "std.error")],
    weighted = basics(fit(model, dist, art ~ fem * kid5 + offset(log(years)) | ment, repeated)),
    no_intercept = basics(fit(model, dist, art ~ 0 + mar + ment | 0 + phd + ment, students)),
    quine = basics(fit(model, dist, Days ~ Eth + Age + Lrn | Eth, quine)))
  # sandwich leaves out the score of log theta, so it is a reference for the Poisson alone.
  if (dist == "poisson") {
    case$hc0 <- errors(sandwich(full))
    case$clustered <- errors(vcovCL(full, cluster = students$lab, type = "HC0"))
  }
  results[[paste(model, dist)]] <- case
}
results$geometric <- basics(fit("hurdle", "geometric", art ~ fem + ment | ment, students))
jsonlite::write_json(results, "excess_zeros.json", digits = 10, auto_unbox = TRUE)
