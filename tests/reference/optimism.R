# The optimism bootstrap of rms, with the resamples that it drew. Run from this folder.
library(rms)

pima <- read.csv("data/pima.csv")
cars <- read.csv("data/mtcars.csv")
validated <- function(fit, n) {
  set.seed(1)
  optimism <- as.list(validate(fit, B = 8)[, "optimism"])
  set.seed(1)
  counts <- t(replicate(8, tabulate(sample(n, replace = TRUE), n)))
  list(optimism = optimism, counts = counts)
}
logistic <- lrm(type ~ npreg + glu + bp + skin + bmi + ped + age, pima, x = TRUE, y = TRUE, eps = 1e-10)

jsonlite::write_json(
  list(
    logistic = validated(logistic, nrow(pima)),
    linear = validated(ols(mpg ~ wt + hp + qsec, cars, x = TRUE, y = TRUE), nrow(cars)),
    corrected = as.list(validate(logistic, B = 4000)[, "index.corrected"])
  ),
  "optimism.json", digits = I(10), auto_unbox = TRUE
)
