# Ratios within strata, rate ratios and the ratios of several linear predictors.
library(emmeans)
tight <- glm.control(epsilon = 1e-13, maxit = 100)
wald <- function(b, se) list(estimate = exp(b), conf_low = exp(b - qnorm(0.975) * se),
                             conf_high = exp(b + qnorm(0.975) * se), p_value = 2 * pnorm(-abs(b / se)))
within <- function(fit, spec, ...) {
  s <- summary(contrast(emmeans(fit, spec, ...), "trt.vs.ctrl", adjust = "none"))
  wald(s$estimate, s$SE)
}
births <- read.csv("../../examples/births.csv", stringsAsFactors = TRUE)
logistic <- function(formula) glm(formula, binomial, births, control = tight)
adjusted <- logistic(low ~ age + race * factor(smoke))
sloped <- logistic(low ~ lwt + age * smoke)

claims <- read.csv("../../examples/insurance.csv", stringsAsFactors = TRUE)
rates <- function(formula) {
  s <- coef(summary(glm(formula, poisson, claims, offset = log(Holders), control = tight)))
  wald(unname(s[2:4, 1]), unname(s[2:4, 2]))
}
totals <- aggregate(cbind(Claims, Holders) ~ District, claims, sum)

housing <- read.csv("../../examples/housing.csv", stringsAsFactors = TRUE)
multinomial <- function(formula) {
  fit <- nnet::multinom(formula, housing, Freq, trace = FALSE, reltol = 1e-15)
  unname(exp(coef(fit)[, "ContLow"]))
}
papers <- read.csv("../../examples/biochemists.csv", stringsAsFactors = TRUE)
inflated <- function(formula) {
  fit <- pscl::zeroinfl(formula, papers, reltol = 1e-15)
  exp(unname(coef(fit)[c("count_ment", "zero_ment")]))
}
jsonlite::write_json(list(
  smoke_by_race = within(adjusted, ~ smoke | race),
  crude_smoke_by_race = within(logistic(low ~ race * factor(smoke)), ~ smoke | race),
  race_by_smoke = within(adjusted, ~ race | smoke),
  decade_by_smoke = within(sloped, ~ age | smoke, at = list(age = c(20, 30))),
  smoke_at_ages = within(sloped, ~ smoke | age, at = list(age = c(20, 30))),
  spline = within(logistic(low ~ splines::ns(lwt, 3) + smoke), ~ lwt, at = list(lwt = c(120, 100, 160))),
  rates = rates(Claims ~ District + Age), crude_rates = rates(Claims ~ District),
  events = totals$Claims, person_time = totals$Holders,
  multinomial = multinomial(Sat ~ Cont + Infl), crude_multinomial = multinomial(Sat ~ Cont),
  inflated = inflated(art ~ ment + fem | ment + kid5), crude_inflated = inflated(art ~ ment | ment)
), "paper_tables.json", digits = 12)
