# The Tweedie power by maximum likelihood: the estimate from glmmTMB, and the profile likelihood of
# glm() fits under mgcv's density for the interval and for weights that divide the dispersion.
# Run from this folder: Rscript tweedie_power.R
suppressMessages({library(glmmTMB); library(mgcv)})
set.seed(1)
n <- 150
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), years = sample(4, n, TRUE) / 2)
d$y <- signif(mapply(rTweedie, exp(0.5 + 0.5 * d$x), 1.45, 2 / d$years), 6)
formula <- y ~ x + z
profiled <- function(w) {
  d$w <- w
  fit_at <- function(p) glm(formula, Tweedie(p, "log"), d, weights = w,
                            control = list(epsilon = 1e-13, maxit = 200))
  loglik <- function(p) {
    mu <- fitted(fit_at(p))
    density <- function(rho) sum(mapply(function(y, mu, phi) ldTweedie(y, mu, p, phi)[1],
                                        d$y, mu, exp(rho) / w))
    optimize(density, c(-3, 3), maximum = TRUE, tol = 1e-8)$objective
  }
  best <- optimize(loglik, c(1.12, 1.7), maximum = TRUE, tol = 1e-8)
  excess <- function(p) 2 * (best$objective - loglik(p)) - qchisq(0.95, 1)
  list(power = best$maximum, loglik = best$objective, coef = unname(coef(fit_at(best$maximum))),
       low = uniroot(excess, c(1.15, best$maximum), tol = 1e-9)$root,
       high = uniroot(excess, c(best$maximum, 1.8), tol = 1e-9)$root)
}
peer <- glmmTMB(formula, d, family = tweedie())
rounded <- glmmTMB(fat ~ calories + sugars, read.csv("data/cereal.csv"), family = tweedie())
out <- list(
  cereal = c(unname(family_params(rounded)), AIC(rounded)),
  data = as.list(d),
  glmmTMB = list(power = unname(family_params(peer)), aic = AIC(peer), coef = unname(fixef(peer)$cond)),
  plain = profiled(rep(1, n)),
  weighted = profiled(d$years)
)
jsonlite::write_json(out, "tweedie_power.json", digits = 12, auto_unbox = TRUE)
