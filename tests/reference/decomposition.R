# Writes decomposition.json. Run from this folder.
library(jsonlite)
exact <- glm.control(1e-14, 200)
births <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)

# Pair every row with every row's value of the variables, and fit the smaller model to the larger
# one's means.
marginal <- function(small, large, variables, link, weights = rep(1, nrow(births))) {
  data <- cbind(births, w = weights)
  large <- glm(as.formula(large), quasibinomial(link), data, w, control = exact)
  keys <- interaction(births[variables], drop = TRUE)
  pairs <- expand.grid(row = seq_len(nrow(births)), value = seq_len(nlevels(keys)))
  all <- births[pairs$row, ]
  all[variables] <- births[match(levels(keys), keys)[pairs$value], variables]
  all$w <- weights[pairs$row] * tapply(weights, keys, sum)[pairs$value] / sum(weights)
  all$low <- predict(large, all, type = "response")
  coef(glm(as.formula(small), quasibinomial(link), all, w, control = exact))
}
case <- function(small, large, term, variables, column, link = "logit") {
  list(small = small, large = large, link = link, term = term,
       marginal = unname(marginal(small, large, variables, link)[column]))
}
large <- "low ~ race + smoke + lwt + age"
cases <- list(
  case("low ~ smoke + age", large, "smoke", "smoke", 2),
  case("low ~ smoke + age", large, "age", "age", 3),
  case("low ~ lwt", large, "lwt", "lwt", 2),
  case("low ~ race + age", large, "race", "race", 2:3, "probit"),
  case("low ~ smoke * age", "low ~ smoke * age + lwt", "smoke:age", c("smoke", "age"), 4),
  case("low ~ smoke", "low ~ smoke * lwt", "smoke", "smoke", 2, "cloglog")
)

# The infinitesimal jackknife: the derivative of each part in each row's weight.
parts <- function(weights) {
  data <- cbind(births, w = weights)
  slope <- function(f) coef(glm(as.formula(f), quasibinomial("probit"), data, w, control = exact))["age"]
  middle <- marginal("low ~ smoke + age", large, "age", "probit", weights)["age"]
  c(middle, middle - slope("low ~ smoke + age"), slope(large) - middle)
}
nudge <- function(i, by) parts(1 + by * (seq_len(nrow(births)) == i))
influence <- sapply(seq_len(nrow(births)), function(i) (nudge(i, 0.01) - nudge(i, -0.01)) / 0.02)
conditional <- influence[1, ] + influence[3, ]
errors <- unname(sqrt(rowSums(influence^2) / sum(conditional^2)))
write_json(list(cases = cases, relative_errors = errors), "decomposition.json",
           digits = NA, auto_unbox = TRUE, pretty = TRUE)
