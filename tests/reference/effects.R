# Effects from the marginaleffects package, and prediction intervals from predict.lm.
suppressMessages({
  library(marginaleffects)
  library(splines)
})
# Standard errors come from numerical derivatives, and the default ones keep about four digits.
options(marginaleffects_numDeriv = list(method = "Richardson", method.args = list(d = 0.01)), marginaleffects_safe = FALSE)
exact <- glm.control(epsilon = 1e-14, maxit = 200)
icuSetCollate(locale = "en_US")  # so that "<25" sorts alike everywhere
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
birthwt <- read("birthwt")
insurance <- read("insurance")
esoph <- read("esoph")
clotting <- read("clotting")
quine <- read("quine")
mtcars <- read("mtcars")
cereal <- read("cereal")
trees <- read("trees")
menarche <- read("menarche")

fit <- function(formula, data, family, ...) {
  call <- match.call()
  call[[1]] <- quote(glm)
  call$control <- exact
  model <- eval(call, parent.frame())
  # Once more from the optimum, so that the covariance uses the final weights.
  call$start <- coef(model)
  eval(call, parent.frame())
}
rows <- function(result, keys = NULL) {
  result <- as.data.frame(result)
  labels <- intersect(c("term", "contrast", keys), names(result))
  numbers <- c("estimate", "std.error", "conf.low", "conf.high", "p.value")
  c(lapply(result[labels], function(x) I(as.character(x))), lapply(result[intersect(numbers, names(result))], I))
}
slopes <- function(model, keys = NULL, eps = 1e-3, ...) rows(avg_slopes(model, eps = eps, ...), keys)
compare <- function(model, keys = NULL, ...) rows(avg_comparisons(model, ...), keys)
means <- function(model, keys = NULL, ...) rows(avg_predictions(model, type = "response", ...), keys)
held <- function(model, ...) datagrid(model = model, ..., grid_type = "counterfactual")

out <- list()
for (link in c("logit", "probit", "cloglog", "cauchit")) {
  m <- fit(low ~ age + lwt + race + smoke, birthwt, binomial(link))
  out[[link]] <- slopes(m)
}
m <- fit(low ~ age * smoke + log(lwt) + race * smoke + I(age^2), birthwt, binomial)
out$crossed <- slopes(m)
out$crossed_by <- slopes(m, "race", by = "race")
out$crossed_by_two <- slopes(m, c("race", "smoke"), variables = "age", by = c("race", "smoke"))
out$crossed_at <- slopes(m, "age", newdata = held(m, age = c(20, 30)), by = "age")
out$difference <- compare(m)
out$ratio <- compare(m, comparison = "lnratioavg")
out$odds_ratio <- compare(m, comparison = "lnoravg")
out$ratio_by <- compare(m, "race", variables = "smoke", comparison = "lnratioavg", by = "race")
out$values <- compare(m, variables = list(lwt = c(110, 160)))
out$overall <- means(m)
out$adjusted <- means(m, "race", variables = "race")
out$adjusted_at <- means(m, c("age", "smoke"), variables = list(age = c(20, 30)), by = c("age", "smoke"))
out$subset <- slopes(m, newdata = subset(birthwt, age > 25))
out$robust <- slopes(m, vcov = sandwich::vcovHC(m, "HC3"))

# marginaleffects 0.32 places knots and centres afresh on the changed data, unless they are given.
m <- fit(
  low ~ ns(age, knots = c(20, 25), Boundary.knots = c(14, 45)) * smoke +
    bs(lwt, knots = 121, Boundary.knots = c(70, 260)) + poly(ftv, 2, raw = TRUE),
  birthwt, binomial
)
out$splines <- slopes(m)
# So for those that the fit chose, the same quantities come from predict.glm.
m <- fit(low ~ ns(age, 3) * smoke + bs(lwt, df = 4) + poly(ftv, 2), birthwt, binomial)
by_hand <- function(coef) {
  m$coefficients <- coef
  mean_at <- function(name, values) {
    mean(suppressWarnings(predict(m, replace(birthwt, name, list(values)), type = "response")))
  }
  slope <- function(x) (mean_at(x, birthwt[[x]] + 1e-3) - mean_at(x, birthwt[[x]] - 1e-3)) / 2e-3
  c(slope("age"), mean_at("smoke", 1) - mean_at("smoke", 0), slope("lwt"), slope("ftv"))
}
jacobian <- numDeriv::jacobian(by_hand, coef(m), method.args = list(d = 0.01))
out$learned_splines <- list(
  term = c("age", "smoke", "lwt", "ftv"),
  estimate = by_hand(coef(m)),
  std.error = sqrt(diag(jacobian %*% vcov(m) %*% t(jacobian)))
)

m <- fit(cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp, esoph, binomial)
out$grouped <- slopes(m, wts = esoph$ncases + esoph$ncontrols)
out$grouped_equally <- slopes(m)
m <- fit(cbind(Menarche, Total - Menarche) ~ Age, menarche, quasibinomial)
out$quasibinomial <- slopes(m, wts = menarche$Total, df = m$df.residual)

m <- fit(Claims ~ District + Group + Age + offset(log(Holders)), insurance, poisson)
out$poisson <- slopes(m)
out$poisson_ratio <- compare(m, comparison = "lnratioavg")
each <- transform(insurance, Holders = 1)
out$rates <- means(m, "Age", variables = "Age", newdata = each, wts = insurance$Holders)
out$rate_differences <- compare(m, variables = c("District", "Group", "Age"), newdata = each, wts = insurance$Holders)
m <- fit(Days ~ Eth * Sex + Age, quine, quasipoisson)
out$quasipoisson <- slopes(m, df = m$df.residual)
m <- MASS::glm.nb(Days ~ Eth * Sex + Age, quine, control = exact)
out$negative_binomial <- slopes(m)
m <- fit(Volume ~ log(Girth) + Height, trees, Gamma)
out$gamma <- slopes(m, df = m$df.residual)
m <- fit(Volume ~ log(Girth) * Height, trees, inverse.gaussian("log"))
out$inverse_gaussian <- slopes(m, df = m$df.residual)
m <- fit(fat ~ calories + sugars, cereal, statmod::tweedie(1.5, 0))
out$tweedie <- slopes(m, df = m$df.residual)
m <- fit(mpg ~ wt * factor(cyl) + sqrt(hp), mtcars, gaussian, weights = carb)
out$gaussian <- slopes(m, wts = mtcars$carb, df = m$df.residual)

m <- lm(mpg ~ wt + hp, mtcars, weights = carb)
new <- data.frame(wt = c(1, 3, 7), hp = c(60, 150, 400), carb = c(1, 2, 8))
out$linear_prediction <- cbind(new, predict(m, new, interval = "prediction", weights = new$carb, level = 0.9))

jsonlite::write_json(out, "effects.json", digits = I(12), dataframe = "columns")
