# Stepwise selection among multinomial and ordinal models, by nnet and MASS.
suppressMessages({library(nnet); library(MASS)})
housing <- read.csv("data/housing.csv", stringsAsFactors = TRUE)
housing$Sat <- factor(housing$Sat, c("Low", "Medium", "High"))
full <- Sat ~ Infl * Type * Cont
path <- function(fit) {
  chosen <- stepAIC(fit, trace = 0)
  list(terms = I(attr(terms(chosen), "term.labels")), aic = I(chosen$anova$AIC))
}
jsonlite::write_json(list(
  multinomial = path(multinom(full, housing, weights = Freq, trace = FALSE, reltol = 1e-16, maxit = 5000)),
  ordinal = path(polr(full, housing, weights = Freq, control = list(reltol = 1e-16, maxit = 5000)))
), "category_selection.json", digits = I(10), auto_unbox = TRUE)
