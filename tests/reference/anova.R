# Analyses of variance and covariance from lm. Needs car.
suppressPackageStartupMessages(library(car))
options(contrasts = c("contr.sum", "contr.poly"))
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)

table_of <- function(a) {
  a <- a[rownames(a) != "(Intercept)", ]
  list(term = rownames(a), df = a$Df, sum_sq = a[["Sum Sq"]], statistic = a[["F value"]], p_value = a[["Pr(>F)"]])
}
# `rows` counts from 1.
describe <- function(name, formula, rows = NULL, weights = NULL, smaller = NULL) {
  data <- read(name)
  if (!is.null(rows)) data <- data[rows, ]
  make <- function(text) do.call(lm, list(as.formula(text), data, weights = if (!is.null(weights)) data[[weights]]))
  fit <- make(formula); s <- summary(fit)
  out <- list(data = name, formula = formula, rows = rows, weights = weights, type1 = table_of(anova(fit)),
              mean_sq = anova(fit)[["Mean Sq"]], r_squared = s$r.squared, adj_r_squared = s$adj.r.squared,
              sigma = s$sigma, f = unname(s$fstatistic))
  if (fit$df.residual > 0) {
    out$type2 <- table_of(suppressMessages(Anova(fit)))
    if (!anyNA(coef(fit))) out$type3 <- table_of(Anova(fit, type = 3))
    else out$dropped <- as.list(drop1(fit, . ~ ., test = "F")[-1, c("Df", "Sum of Sq")])
  }
  if (!is.null(smaller)) {
    a <- do.call(anova, c(lapply(smaller, make), list(fit)))
    out$chain <- list(formulas = smaller, rss = a$RSS, sum_sq = a[["Sum of Sq"]], statistic = a$F, p_value = a[["Pr(>F)"]])
  }
  out
}

looms <- "breaks ~ wool * tension"
cases <- list(
  one_way = describe("warpbreaks", "breaks ~ tension"),
  balanced = describe("warpbreaks", looms, smaller = c("breaks ~ 1", "breaks ~ wool + tension")),
  unbalanced = describe("quine", "Days ~ Eth * Age + Sex"),
  ancova = describe("birthwt", "bwt ~ lwt * race + age", smaller = c("bwt ~ lwt", "bwt ~ lwt + race")),
  weighted = describe("birthwt", "bwt ~ race * factor(smoke) + age", weights = "lwt", smaller = c("bwt ~ age", "bwt ~ race + age")),
  zero_weights = describe("birthwt", "bwt ~ race + age", weights = "ftv"),
  empty_cell = describe("quine", "Days ~ Age * Lrn + Eth", smaller = c("Days ~ Eth", "Days ~ Age + Lrn + Eth")),
  empty_reference_cell = describe("warpbreaks", looms, rows = c(1:18, 28:51)),
  no_intercept = describe("trees", "Volume ~ 0 + Girth + Height"),
  offset = describe("trees", "Volume ~ Girth + offset(Height)"),
  one_to_a_cell = describe("warpbreaks", looms, rows = seq(1, 54, 9))
)
jsonlite::write_json(cases, "anova.json", digits = NA, auto_unbox = TRUE, null = "null")
