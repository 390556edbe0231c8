# CR2 standard errors, Satterthwaite's degrees of freedom and HTZ tests, from clubSandwich.
# Run from this folder: Rscript clusters.R
suppressMessages(library(clubSandwich))
set.seed(1)
sizes <- c(1, 2, 4, 6, 9, 12, 15, 20, 26, 40)
k <- rep(seq_along(sizes), sizes)
n <- length(k)
d <- data.frame(k, arm = as.numeric(k %% 3 == 0), x = round(rnorm(n) + rnorm(10)[k], 2),
                g = sample(c("a", "b", "c"), n, TRUE), w = round(runif(n, 0.5, 3), 2))
eta <- 0.4 * d$x + 0.3 * d$arm + rnorm(10, sd = 0.5)[k]
d$amount <- round(eta + rnorm(n), 2)
d$ill <- rbinom(n, 1, plogis(eta))
d$visits <- rpois(n, exp(eta))

# The linear model of a GLM's last iteration, scaled to have equal variances. CR2 for it adjusts the
# Pearson residuals. clubSandwich's own method for a GLM takes another root of the same matrix.
working <- function(fit) {
  root <- sqrt(weights(fit, "working"))
  lm(I(root * (predict(fit) + residuals(fit, "working"))) ~ 0 + I(root * model.matrix(fit)))
}

case <- function(formula, family, weighted = FALSE) {
  d$prior <- if (weighted) d$w else 1
  fit <- suppressWarnings(glm(as.formula(formula), family, d, weights = prior,
                              control = list(epsilon = 1e-15, maxit = 50)))
  linear <- working(fit)
  V <- vcovCR(linear, d$k, "CR2")
  each <- coef_test(linear, V)
  joint <- Wald_test(linear, diag(length(coef(fit)))[grep("^g[bc]$", names(coef(fit))), ], V, test = "HTZ")
  rows <- linear_contrast(linear, V, model.matrix(fit)[c(1, 30, n), ])
  own <- coef_test(fit, "CR2", cluster = d$k)
  list(formula = formula, family = family, weighted = weighted, se = each$SE, df = each$df_Satt,
       p = each$p_Satt, joint = c(joint$Fstat, joint$df_denom, joint$p_val),
       low = rows$CI_L, high = rows$CI_U, glm_se = own$SE, glm_df = own$df_Satt)
}

cases <- list(
  case("amount ~ arm + x + g", "gaussian"), case("amount ~ arm + x + g", "gaussian", TRUE),
  case("amount ~ x + g + factor(k)", "gaussian"), case("ill ~ arm + x + g", "binomial"),
  case("ill ~ arm + x + g", "binomial", TRUE), case("visits ~ arm + x + g", "poisson")
)
jsonlite::write_json(list(data = as.list(d), cases = cases), "clusters.json", digits = 12, auto_unbox = TRUE)
