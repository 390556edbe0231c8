# Prints the predictions expected of the saved models in version_1/. Run from this folder.
library(splines)
exact <- glm.control(1e-14, 200)
show <- function(name, fit, new) {
  eta <- suppressWarnings(predict(fit, new, se.fit = TRUE))
  means <- family(fit)$linkinv(eta$fit + c(0, -1, 1) * qnorm(0.975) * eta$se.fit)
  cat(name, " [", toString(signif(means, 8)), "]\n", sep = "")
}

formula <- low ~ ns(age, 2) + poly(lwt, 2) + race + ftv + I(ftv > 3)
births <- read.csv("data/birthwt.csv")
fit <- glm(formula, binomial("probit"), births, control = exact)
for (round in 1:10) fit <- update(fit, start = coef(fit))
show("births", fit, data.frame(age = 50, lwt = 150, race = "white", ftv = 1))

pupils <- transform(read.csv("data/quine.csv"), weeks = 40)
fit <- MASS::glm.nb(Days ~ Age * Lrn + offset(log(weeks)), pupils, control = glm.control(1e-12))
show("absences", fit, data.frame(Age = "F3", Lrn = "AL", weeks = 2))

# The limit of a separated fit is the fit to the other rows.
fit <- glm(HG ~ EH, binomial, read.csv("data/endometrial.csv"), subset = NV == 0, control = exact)
show("separated", update(fit, start = coef(fit)), data.frame(EH = 1.5))
