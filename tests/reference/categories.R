# Multinomial models from nnet and ordinal ones from ordinal, with car, sandwich and marginaleffects.
suppressMessages({
  library(nnet); library(ordinal); library(car); library(sandwich); library(marginaleffects)
})
options(marginaleffects_numDeriv = list(method = "Richardson", method.args = list(d = 0.01)),
        marginaleffects_safe = FALSE)
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
housing <- read("housing")
housing$Sat <- factor(housing$Sat, c("Low", "Medium", "High"))
housing <- housing[rep(seq_len(nrow(housing)), housing$Freq), ]
wine <- transform(read("wine"), rating = factor(rating))
birthwt <- transform(read("birthwt"), visits = factor(pmin(ftv, 3)), w = 1 + ptl / 2 + ui)

baseline <- function(formula, data, ...) do.call(multinom, list(
  formula, data, ..., Hess = TRUE, trace = FALSE, reltol = 1e-16, abstol = 0, maxit = 5000))
cumulative <- function(formula, data, ...) do.call(clm, list(
  formula, data = data, ..., control = clm.control(gradTol = 1e-10, relTol = 1e-10)))
summed <- function(...) sapply(c(...), function(name) "contr.sum", simplify = FALSE)
basics <- function(fit) list(
  coef = if (inherits(fit, "clm")) unname(coef(fit)) else c(t(coef(fit))),
  se = unname(sqrt(diag(vcov(fit)))), loglik = c(logLik(fit)), aic = AIC(fit))
effects <- function(table) {
  table <- as.data.frame(table)
  table[intersect(c("term", "contrast", "group", "estimate", "std.error"), names(table))]
}
errors <- function(covariance) unname(sqrt(diag(covariance)))

# sandwich has no scores for nnet, so they are numerical derivatives of each row's log-likelihood.
estfun.multinom <- function(x, ...) {
  design <- model.matrix(x)
  own <- cbind(seq_len(nrow(design)), as.integer(birthwt$race))
  numDeriv::jacobian(function(b) {
    eta <- cbind(0, design %*% matrix(b, ncol(design)))
    eta[own] - log(rowSums(exp(eta)))
  }, c(t(coef(x))))
}
bread.multinom <- function(x, ...) vcov(x) * nrow(birthwt)

fits <- list(
  housing_multinomial = baseline(Sat ~ Infl + Type + Cont, housing),
  race = baseline(race ~ age + smoke + log(lwt), birthwt),
  race_weighted = baseline(race ~ age * smoke, birthwt, weights = birthwt$w),
  race_no_intercept = baseline(race ~ 0 + smoke + low, birthwt),
  housing_ordinal = cumulative(Sat ~ Infl + Type + Cont, housing),
  wine_logit = cumulative(rating ~ temp + contact, wine),
  wine_probit = cumulative(rating ~ temp * contact, wine, link = "probit"),
  wine_cloglog = cumulative(rating ~ temp + contact, wine, link = "cloglog"),
  visits = cumulative(visits ~ age + race + smoke, birthwt),
  visits_offset = cumulative(visits ~ age + race + offset(lwt / 100), birthwt, weights = birthwt$w)
)

crossed <- Sat ~ Infl * Cont + Type
rise <- function(large, small) c(2 * (logLik(large) - logLik(small)))
columns <- model.matrix(crossed, housing, summed("Infl", "Cont"))
type_3 <- function(fitter) {
  without <- function(term) fitter(
    Sat ~ ., data.frame(Sat = housing$Sat, columns[, !attr(columns, "assign") %in% c(0, term)]))
  sapply(1:4, function(term) rise(without(0), without(term)))
}
predicted <- function(fit) {
  found <- predict(fit, birthwt[1:4, c("age", "race", "smoke")], se.fit = TRUE, interval = TRUE)
  lapply(found[c("fit", "se.fit", "lwr", "upr")], function(part) c(t(part)))
}
proportional <- clm(Sat ~ Infl + Type + Cont, data = housing)
everything <- cumulative(Sat ~ 1, housing, nominal = ~ Infl + Type + Cont)
curved <- list(
  multinomial = baseline(race ~ age * smoke + log(lwt), birthwt),
  ordinal = cumulative(visits ~ age * race + log(lwt), birthwt, link = "probit")
)

writeLines(jsonlite::toJSON(list(
  fits = lapply(fits, basics),
  null_loglik = c(logLik(cumulative(visits ~ offset(lwt / 100), birthwt, weights = birthwt$w))),
  multinomial = list(
    type_2 = Anova(baseline(crossed, housing), type = 2)[["LR Chisq"]],
    type_3 = type_3(baseline),
    compared = anova(baseline(Sat ~ Infl, housing), fits$housing_multinomial)[["LR stat."]][2],
    wald = linearHypothesis(fits$race, rbind(c(0, 0, 1, 0, 0, 0, -1, 0)), coef. = c(t(coef(fits$race))))$Chisq[2],
    probabilities = c(t(predict(fits$race, birthwt[1:4, ], type = "probs"))),
    classes = predict(fits$race, birthwt),
    predicted = effects(predictions(fits$race, newdata = birthwt[1:4, ]))$std.error,
    HC0 = errors(sandwich(fits$race)),
    HC1 = errors(sandwich(fits$race, adjust = TRUE)),
    clustered = errors(vcovCL(fits$race, cluster = birthwt$age, type = "HC0")),
    slopes = effects(avg_slopes(curved$multinomial, newdata = birthwt))
  ),
  ordinal = list(
    type_2_wald = Anova(clm(Sat ~ Infl * Cont + Type, data = housing), type = 2)$Chisq,
    type_3 = type_3(cumulative),
    profile = c(t(confint(profile(fits$visits, nsteps = 60, max.steps = 200)))),
    predicted = predicted(fits$visits),
    classes = predict(fits$visits, birthwt[c("age", "race", "smoke")], type = "class")$fit,
    nominal_crossed = nominal_test(clm(Sat ~ Infl * Cont + Type, data = housing))$LRT[-1],
    nominal_slopes = nominal_test(clm(factor(pmin(ftv, 2)) ~ age * factor(smoke), data = birthwt))$LRT[4],
    nominal = c(rise(everything, proportional), nominal_test(proportional)$LRT[-1]),
    HC0 = errors(sandwich(fits$visits)),
    clustered = errors(vcovCL(fits$visits, cluster = birthwt$age, type = "HC1")),
    slopes = effects(avg_slopes(curved$ordinal, newdata = birthwt))
  )
), digits = I(10), auto_unbox = TRUE), "categories.json")
