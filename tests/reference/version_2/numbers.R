# The numbers that tests/models/test_saved_models.py expects. Run from the repository's root.
options(digits = 9)
show <- function(name, coef, se, fit) cat(name, coef, se, logLik(fit), "\n")
births <- read.csv("examples/births.csv")
housing <- read.csv("examples/housing.csv")
housing$Sat <- factor(housing$Sat, c("Low", "Medium", "High"))
exact <- glm.control(1e-14)

fit <- glm(low ~ splines::ns(lwt, 2) + smoke, binomial, births, control = exact)
show("glm", coef(fit)["smoke"], sqrt(vcov(fit)["smoke", "smoke"]), fit)
print(predict(fit, data.frame(lwt = 100, smoke = 1), "response"))

fit <- nnet::multinom(Sat ~ Cont, housing, Freq, reltol = 1e-15, trace = FALSE, Hess = TRUE)
show("multinomial", coef(fit)["High", "ContLow"], sqrt(diag(vcov(fit)))["High:ContLow"], fit)

fit <- ordinal::clm(Sat ~ Cont, data = housing, weights = Freq)
show("ordinal", coef(fit)["ContLow"], sqrt(diag(vcov(fit)))["ContLow"], fit)

fit <- pscl::hurdle(ftv ~ age | smoke, births, reltol = 1e-15)
show("excess_zeros", coef(fit)["zero_smoke"], sqrt(diag(vcov(fit)))["zero_smoke"], fit)

fit <- glm(ftv ~ age + smoke + race + interaction(ht, ui), poisson, births, control = exact)
show("absorbed", coef(fit)["smoke"], sqrt(vcov(fit)["smoke", "smoke"]), fit)

fit <- glm(Freq ~ Sat * Cont + Infl + Type, poisson, housing, control = exact)
show("loglinear", coef(fit)["InflLow"], sqrt(diag(vcov(fit)))["InflLow"], fit)

fit <- glm(low ~ smoke, binomial, births, control = exact)
print(as.list(clubSandwich::coef_test(fit, "CR2", cluster = births$age)[2, ]))

library(mgcv)
knots <- list(age = unlist(jsonlite::read_json("tests/reference/smooths.json")$birthwt$knots$age))
fit <- gam(low ~ s(age, bs = "cr") + smoke, binomial, births, knots = knots, method = "REML",
  control = gam.control(epsilon = 1e-9, newton = list(conv.tol = 1e-9)))
show("smooth", coef(fit)["smoke"], sqrt(diag(vcov(fit)))["smoke"], fit)
