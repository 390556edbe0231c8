# Clustered intervals of mean residuals, as calibration gives them. Run from this folder.
library(clubSandwich)

cars <- read.csv("data/mtcars.csv")
fit <- lm(mpg ~ wt + hp, cars)
cars$predicted <- fitted(fit)

limits <- function(rows) {
  found <- conf_int(lm(I(mpg - predicted) ~ 1, rows), "CR2", cluster = rows$carb)
  c(found$CI_L, found$CI_U)
}
halves <- split(cars, cars$predicted > median(cars$predicted))

jsonlite::write_json(
  list(
    calibration = unname(lapply(halves, function(rows) mean(rows$predicted) + limits(rows))),
    intercept = limits(cars[1:24, ])
  ),
  "validation.json", digits = I(10)
)
