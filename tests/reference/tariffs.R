# Missing indicators, bands, lumping, new levels and relativities, each written out for glm().
library(splines)
set.seed(1)
n <- 600
d <- data.frame(
  years = sample(1:4, n, TRUE), age = sample(18:70, n, TRUE), power = round(rgamma(n, 9, 0.1)),
  body = sample(letters[1:6], n, TRUE, c(0.2, 0.42, 0.3, 0.03, 0.03, 0.02)),
  fuel = sample(c("diesel", "petrol"), n, TRUE)
)
d$claims <- rpois(n, d$years * exp(-0.5 - 0.01 * d$age + 0.004 * d$power + 0.3 * (d$body == "c")))
d$power[runif(n) < 0.15] <- NA
d$fuel[runif(n) < 0.15] <- NA
fitted_to <- function(formula, data) {
  glm(formula, poisson, data, offset = log(years), control = list(epsilon = 1e-13))
}

e <- within(d, {
  lacks <- is.na(power)
  filled <- ifelse(lacks, weighted.mean(power, years, na.rm = TRUE), power)
  fuel <- addNA(factor(fuel))
})
# Zeros stand for a missing spline here, since its indicator makes the fill immaterial.
spline <- ns(d$power, knots = 90, Boundary.knots = c(20, 200))
spline[is.na(spline)] <- 0
plain <- fitted_to(claims ~ filled + lacks + fuel, e)
missing <- list(
  coef = coef(plain), se = sqrt(diag(vcov(plain))),
  crossed = fitted(fitted_to(claims ~ (filled + lacks) * fuel, e)),
  spline = fitted(fitted_to(claims ~ spline + lacks + body, e))
)

exposure <- tapply(d$years, d$body, sum)
breaks <- quantile(rep(d$age, d$years), 1:3 / 4, type = 1)
g <- within(d, {
  band <- cut(age, c(-Inf, breaks, Inf))
  band <- relevel(band, which.max(tapply(years, band, sum)))
  kind <- factor(ifelse(exposure[body] < 0.05 * sum(years), "other", body))
  kind <- relevel(kind, which.max(tapply(years, kind, sum)))
})
grouped <- fitted_to(claims ~ band + kind, g)

full <- fitted_to(claims ~ body * age, d)
at_each <- model.matrix(~ body * age, data.frame(body = letters[1:6], age = 30))
average <- drop((exposure / sum(exposure)) %*% at_each)

main <- fitted_to(claims ~ body + poly(age, 2), d)
at_ages <- predict(poly(d$age, 2), c(20, 40, 60))
curve <- cbind(matrix(0, 3, 6), sweep(at_ages, 2, at_ages[2, ]))
jsonlite::write_json(list(
  data = d, missing = missing, breaks = breaks, grouped = coef(grouped), exposure = c(exposure),
  average = c(average %*% coef(full), sqrt(average %*% vcov(full) %*% average)),
  levels = exp(cbind(coef(main), confint.default(main))[2:6, ]),
  curve = drop(exp(curve %*% coef(main))),
  curve_se = sqrt(diag(curve %*% vcov(main) %*% t(curve))),
  terms = predict(main, type = "terms")[1:10, ]
), "tariffs.json", digits = 12, dataframe = "columns", na = "null")
