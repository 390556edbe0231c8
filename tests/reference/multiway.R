# Covariances clustered in two and three ways, from sandwich and fixest, on simulated data.
# Run from this folder: Rscript multiway.R
suppressMessages({library(sandwich); library(fixest)})
set.seed(1)
n <- 400
d <- data.frame(firm = sample(40, n, TRUE), year = sample(25, n, TRUE), area = sample(30, n, TRUE))
shock <- function() rnorm(40)[d$firm] + rnorm(25)[d$year] + rnorm(30)[d$area]
d$x <- round(rnorm(n) + shock() / 2, 2)
d$z <- round(rnorm(n) + shock() / 2, 2)
eta <- 0.3 * d$x + shock() / 3
d$count <- rpois(n, exp(eta))
d$amount <- round(eta + rnorm(n), 2)
counts <- glm(count ~ x + z, poisson, d, control = list(epsilon = 1e-13))
amounts <- lm(amount ~ x + z, d)
peer <- fepois(count ~ x + z, d, start = coef(counts), cluster = ~ firm + year,
               ssc = ssc(cluster.df = "conventional"))
out <- list(
  data = d,
  two = vcovCL(counts, ~ firm + year),
  three = vcovCL(counts, ~ firm + year + area),
  fixest = unclass(vcov(peer))[, ],
  HC2 = vcovCL(amounts, ~ firm + year, type = "HC2"),
  HC3 = vcovCL(amounts, ~ firm + year, type = "HC3")
)
jsonlite::write_json(out, "multiway.json", digits = NA, dataframe = "columns")
