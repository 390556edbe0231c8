# Writes wrong_models.json. Run from this folder.
library(jsonlite)
exact <- glm.control(1e-14, 200)
births <- read.csv("data/birthwt.csv")
out <- list()

# For a binary outcome, White's test is the score test of adding mu''/mu' times each product.
white <- function(link) {
  fit <- glm(low ~ age + lwt + smoke, binomial(link), births, control = exact)
  for (round in 1:10) fit <- update(fit, start = coef(fit))
  X <- model.matrix(fit)
  eta <- fit$linear.predictors
  bend <- if (link == "logit") 1 - 2 * fitted(fit) else -eta
  pairs <- which(upper.tri(diag(4), TRUE), TRUE)
  added <- lm(residuals(fit, "working") ~ 0 + X + I(bend * X[, pairs[, 1]] * X[, pairs[, 2]]),
              weights = fit$weights)
  loglik <- function(b) sum(dbinom(births$low, 1, family(fit)$linkinv(X %*% b), log = TRUE))
  observed <- -numDeriv::hessian(loglik, coef(fit))
  trace <- sum(diag(solve(observed, crossprod(sandwich::estfun(fit)))))
  list(statistic = sum(fit$weights * fitted(added)^2), df = added$rank - 4,
       tic = -2 * loglik(coef(fit)) + 2 * trace, model_se = sqrt(diag(vcov(fit))),
       sandwich_se = sqrt(diag(sandwich::sandwich(fit))))
}
out$white <- list(logit = white("logit"), probit = white("probit"))

small <- glm(low ~ smoke + age, binomial, births, control = exact)

# Maximise the likelihood with the unmeasured covariate integrated out.
nodes <- statmod::gauss.quad.prob(200, "normal")
X <- model.matrix(small)
z <- residuals(lm(X[, 2] ~ X[, 3]))
z <- z / sqrt(mean(z^2))
unmeasured <- function(strength, correlation) {
  noise <- strength * sqrt(1 - correlation^2) * nodes$nodes
  loglik <- function(b) {
    p <- plogis(outer(drop(X %*% b) + strength * correlation * z, noise, "+")) %*% nodes$weights
    sum(dbinom(births$low, 1, p, log = TRUE))
  }
  b <- optim(coef(small), loglik, method = "BFGS", control = list(fnscale = -1, parscale = c(1, 1, 0.02)))$par
  for (round in 1:4) b <- b - solve(numDeriv::hessian(loglik, b), numDeriv::grad(loglik, b))
  c(strength, correlation, b[[2]])
}
out$sensitivity <- rbind(unmeasured(0.7, 0.3), unmeasured(-1.3, 0.5), unmeasured(3, -0.2))

# The three tests of age = lwt = 0, and of all the slopes.
full <- glm(low ~ age + lwt + smoke, binomial, births, control = exact)
three <- function(null, tested) {
  b <- coef(full)[tested]
  c(b %*% solve(vcov(full)[tested, tested], b), deviance(null) - deviance(full),
    anova(null, full, test = "Rao")$Rao[2])
}
out$tests <- list(some = three(update(full, . ~ smoke), 2:3), all = three(update(full, . ~ 1), 2:4))
tight <- logistf::logistf.control(maxit = 500, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
firth <- logistf::logistf(low ~ age + lwt + smoke, births, pl = FALSE, control = tight)
out$tests$penalised <- 2 * abs(diff(logistf::logistftest(firth, ~ age + lwt - 1, control = tight)$loglik))

write_json(out, "wrong_models.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
