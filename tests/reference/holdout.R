# Lift, Gini, actual against expected, and the calibration and decision curves, each from its
# definition. Run from this folder.
library(splines)
library(sandwich)
library(pROC)

claims <- read.csv("data/insurance.csv")
train <- claims[claims$District %in% c("d1", "d3"), ]
new <- claims[claims$District %in% c("d2", "d4"), ]
tariff <- function(terms) {
  formula <- as.formula(paste("Claims ~ offset(log(Holders)) +", terms))
  predict(glm(formula, poisson, train, epsilon = 1e-13), new, type = "response")
}
new$own <- tariff("Group + Age")
new$other <- tariff("Age")

# Twice the chance that a claim outranks a unit of the base, less 1, over all pairs of rows.
gini <- function(score, base) {
  score <- round(score, 10)
  sum(outer(new$Claims, base) * sign(outer(score, score, "-"))) / sum(new$Claims) / sum(base)
}
# A group ends at the first distinct score that completes a share of the exposure.
grouped <- function(score, count) {
  cells <- rowsum(new[c("Holders", "Claims", "own", "other")], round(score, 10))
  before <- c(0, head(cumsum(cells$Holders), -1)) / sum(cells$Holders)
  as.list(rowsum(cells, floor(count * before)))
}
districts <- rowsum(new[c("Claims", "own")], new$District)
# The limits of the score test of a Poisson count.
score_limits <- function(y) sapply(c(-1, 1), function(side) {
  uniroot(function(m) (m - y) / sqrt(m) - side * qnorm(0.975), c(1, 1e4), tol = 1e-12)$root
})

pima <- read.csv("data/pima.csv")
pima$y <- pima$type == "Yes"
later <- pima[101:200, ]
later$eta <- predict(glm(y ~ glu + bmi, binomial, pima[1:100, ], epsilon = 1e-13), later)
risk <- plogis(later$eta)
knots <- quantile(later$eta, c(0.05, 0.35, 0.65, 0.95), type = 1)
spline <- glm(
  y ~ ns(eta, knots = knots[2:3], Boundary.knots = knots[c(1, 4)]), binomial, later, epsilon = 1e-14
)
grid <- data.frame(eta = seq(min(later$eta), max(later$eta), length.out = 100))
columns <- model.matrix(delete.response(terms(spline)), grid)
band <- function(cov, critical) {
  centre <- drop(columns %*% coef(spline))
  half <- critical * sqrt(rowSums(columns %*% cov * columns))
  lapply(list(observed = centre, conf_low = centre - half, conf_high = centre + half), plogis)
}
thresholds <- c(0.1, 0.25, 0.5, 0.8)
benefit <- function(treated, p) mean(treated & later$y) - mean(treated & !later$y) * p / (1 - p)

jsonlite::write_json(
  list(
    gini = gini(new$own / new$Holders, new$Holders),
    ordered_gini = gini(new$own / new$other, new$other),
    lift = grouped(new$own / new$Holders, 5),
    double_lift = grouped(new$own / new$other, 3),
    districts = c(districts, list(limits = t(sapply(districts$Claims, score_limits)))),
    accuracy_ratio = 2 * as.numeric(ci.auc(later$y, risk, direction = "<", quiet = TRUE)) - 1,
    curve = band(vcov(spline), qnorm(0.975)),
    clustered_curve = band(
      vcovCL(spline, later$npreg, type = "HC0"), qt(0.975, length(unique(later$npreg)) - 1)
    ),
    net_benefit = sapply(thresholds, function(p) benefit(risk >= p, p)),
    treat_all = sapply(thresholds, function(p) benefit(TRUE, p))
  ),
  "holdout.json", digits = I(10), auto_unbox = TRUE
)
