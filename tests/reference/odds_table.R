# Crude and adjusted odds ratios on the complete rows of birthwt, with holes made in two columns.
data <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)
data$lwt[1:10] <- NA
data$race[180:189] <- NA
data <- na.omit(data)
fit <- function(terms) {
  formula <- reformulate(terms, "low")
  glm(formula, binomial, data, start = coef(glm(formula, binomial, data, epsilon = 1e-14)))
}
numbers <- function(model) {
  cbind(coef(model), confint.default(model), suppressMessages(confint(model)))[-1, , drop = FALSE]
}
describe <- function(models) {
  ratios <- unname(exp(do.call(rbind, lapply(models, numbers))))
  list(
    estimate = ratios[, 1], wald_low = ratios[, 2], wald_high = ratios[, 3],
    conf_low = ratios[, 4], conf_high = ratios[, 5],
    p_value = unlist(lapply(models, function(m) drop1(m, test = "LRT")[["Pr(>Chi)"]][-1]))
  )
}
terms <- c("age", "lwt", "race", "smoke")
out <- list(
  crude = describe(lapply(terms, fit)),
  adjusted = describe(list(fit(terms))),
  n = c(nrow(data), nrow(data), table(data$race), table(data$smoke)),
  events = c(sum(data$low), sum(data$low), tapply(data$low, data$race, sum), tapply(data$low, data$smoke, sum))
)
jsonlite::write_json(out, "odds_table.json", digits = I(12))
