# What the plots of the Challenger fit, and of two other fits, should have drawn on them.
rings <- read.csv("../../examples/challenger.csv")
control <- glm.control(epsilon = 1e-14, maxit = 100)
fit <- glm(cbind(damage, 6 - damage) ~ temp, binomial, rings, control = control)
band <- function(model, new) {
  found <- predict(model, new, se.fit = TRUE)
  unname(model$family$linkinv(found$fit + outer(found$se.fit, c(0, -1, 1) * qnorm(0.975))))
}
held <- function(slope) {
  refit <- glm(cbind(damage, 6 - damage) ~ offset(slope * temp), binomial, rings, control = control)
  as.numeric(logLik(refit) - logLik(fit))
}
slopes <- c(-0.35, -0.3, -0.15, -0.05, 0)
flat <- update(fit, . ~ 1)

claims <- read.csv("data/insurance.csv")
rates <- glm(Claims ~ District + Group + offset(log(Holders)), poisson, claims, control = control)
births <- read.csv("data/birthwt.csv")
crossed <- glm(low ~ age * smoke + lwt, binomial, births, control = control)

jsonlite::write_json(
  list(
    band = band(fit, data.frame(temp = c(29, 85))),
    ratio = unname(exp(c(coef(fit)[2], suppressMessages(confint(fit))[2, ]))),
    slopes = slopes,
    profile = sapply(slopes, held),
    tangent = sum(rings$temp * (rings$damage - 6 * fitted(flat))),
    tests = list(
      lr = anova(flat, fit)$Deviance[2],
      wald = coef(summary(fit))[2, 3]^2,
      score = anova(flat, fit, test = "Rao")$Rao[2]
    ),
    eta = unname(predict(fit)),
    leverage = unname(hatvalues(fit)),
    standardized = unname(rstandard(fit)),
    cook = unname(cooks.distance(fit)),
    rates = band(rates, data.frame(District = paste0("d", 1:4), Group = ">2l", Holders = 1)),
    crossed = band(crossed, data.frame(age = 45, smoke = 0:1, lwt = round(mean(births$lwt))))
  ),
  "pictures.json", digits = NA, auto_unbox = TRUE
)
