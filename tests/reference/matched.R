# Conditional logistic regression from survival, with the exact likelihood.
library(survival)
write.csv(infert[c("case", "spontaneous", "induced", "education", "age", "stratum", "pooled.stratum")],
          "data/infert.csv", row.names = FALSE)
infert <- transform(read.csv("data/infert.csv", stringsAsFactors = TRUE), w = 1 + stratum %% 3)
esoph <- read.csv("data/esoph.csv", stringsAsFactors = TRUE)
subjects <- rbind(cbind(esoph[rep(seq_len(nrow(esoph)), esoph$ncases), ], case = 1),
                  cbind(esoph[rep(seq_len(nrow(esoph)), esoph$ncontrols), ], case = 0))
control <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)
fit <- function(formula, data = infert) clogit(as.formula(formula), data, control = control)
basics <- function(fit) list(
  coef = I(unname(coef(fit))), se = I(unname(sqrt(diag(vcov(fit))))), loglik = fit$loglik,
  score = fit$score, aic = AIC(fit))

formulas <- c(
  "case ~ spontaneous + induced + strata(stratum)",
  "case ~ factor(spontaneous) + induced + induced:age + strata(stratum)",
  "case ~ spontaneous + offset(induced) + strata(stratum)",
  "case ~ spontaneous * induced + strata(pooled.stratum)",
  "case ~ spontaneous + induced + age + strata(education)",
  "case ~ spontaneous + induced + strata(education, age)")
results <- list(infert = sapply(formulas, function(f) basics(fit(f)), simplify = FALSE))
results$esoph <- basics(fit("case ~ alcgp + tobgp + strata(agegp)", subjects))

full <- fit(formulas[1])
rise <- function(value) {
  held <- transform(infert, fixed = value * spontaneous)
  2 * (full$loglik[2] - fit("case ~ induced + offset(fixed) + strata(stratum)", held)$loglik[2])
}
limit <- function(ends) uniroot(function(v) rise(v) - qchisq(0.95, 1), ends, tol = 1e-11)$root
results$profile <- c(limit(c(0, 2)), limit(c(2, 4)))
results$lr <- rise(0)
results$bic <- BIC(full)
results$crude <- unname(coef(fit("case ~ spontaneous + strata(stratum)")))
# With one case in each set Breslow's likelihood is the exact one, and it has weights and scores.
breslow <- function(...) coxph(
  Surv(rep(1, nrow(infert)), case) ~ spontaneous + induced + strata(stratum), infert,
  ties = "breslow", control = control, ...)
results$robust <- basics(breslow(cluster = infert$stratum))
results$weighted <- basics(breslow(weights = infert$w / 2, cluster = infert$stratum))
jsonlite::write_json(results, "matched.json", digits = 12, auto_unbox = TRUE)
