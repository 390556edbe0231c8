# Penalised fits, from a fully converged glmnet. Run from this folder: Rscript penalised.R
suppressMessages(library(glmnet))
births <- read.csv("data/birthwt.csv")
cars <- read.csv("data/mtcars.csv")
insurance <- read.csv("data/insurance.csv")
housing <- read.csv("data/housing.csv")
quine <- read.csv("data/quine.csv")

# A penalised factor has a column for every level.
levels_of <- function(data, name) {
  x <- model.matrix(~ 0 + factor(data[[name]]))
  colnames(x) <- sprintf("%s[%s]", name, levels(factor(data[[name]])))
  x
}
columns <- function(data, numeric, factors = c()) {
  do.call(cbind, c(list(as.matrix(data[numeric])), lapply(factors, levels_of, data = data)))
}
glmnet.control(epsnr = 1e-14, mxitnr = 1000, fdev = 0, devmax = 1)
exact <- function(f, ...) f(..., thresh = 1e-20, maxit = 1e8)
path <- function(x, y, strengths, free = c(), ...) {
  # glmnet rescales the penalty factors to sum to the number of columns.
  factors <- as.numeric(!colnames(x) %in% free)
  fit <- exact(glmnet, x, y, lambda = strengths * mean(factors), penalty.factor = factors, ...)
  coefs <- if (is.list(coef(fit))) coef(fit) else list(coef(fit))
  names <- c("Intercept", colnames(x))
  if (length(coefs) > 1) names <- paste(rep(names(coefs), each = length(names)), names, sep = ":")
  list(strengths = strengths, names = names, coef = t(do.call(rbind, lapply(coefs, as.matrix))))
}

x_births <- columns(births, c("age", "lwt", "smoke", "ptl", "ht", "ui", "ftv"), "race")
x_cars <- columns(cars, c("cyl", "disp", "hp", "drat", "wt", "qsec", "vs", "am", "gear"))
x_claims <- columns(insurance, c(), c("Group", "Age"))
x_housing <- columns(housing, c(), c("Infl", "Type"))
small <- c(0.06, 0.03, 0.01, 0.002)
folds <- seq_len(nrow(births)) %% 5 + 1
cv <- exact(cv.glmnet, x_births, births$low, family = "binomial", lambda = small, foldid = folds)
saved <- exact(glmnet, x_births, births$low, family = "binomial", lambda = 0.01)

jsonlite::write_json(list(
  lasso = path(x_births, births$low, small, family = "binomial"),
  elastic_net = path(x_births, births$low, small, family = "binomial", alpha = 0.5),
  ridge = path(x_births, births$low, 10 * small, family = "binomial", alpha = 0),
  unpenalised = path(x_births, births$low, small, c("smoke", "age"), family = "binomial"),
  own_units = path(x_births, births$low, small, family = "binomial", standardize = FALSE),
  probit = path(x_births, births$low, small, family = binomial("probit")),
  weighted = path(x_cars, cars$mpg, c(2, 0.5, 0.05), weights = cars$carb),
  gamma = path(x_cars, cars$mpg, small, family = Gamma("log")),
  rates = path(x_claims, insurance$Claims, c(3, 1, 0.1), family = "poisson", alpha = 0.9,
               offset = log(insurance$Holders)),
  counts = path(columns(quine, c(), "Age"), quine$Days, small, family = MASS::negative.binomial(2)),
  multinomial = path(x_housing, factor(housing$Sat), small, family = "multinomial",
                     weights = housing$Freq, alpha = 0.7),
  cv = list(strengths = small, mean = cv$cvm, std_error = cv$cvsd, best = cv$lambda.min,
            one_se = cv$lambda.1se),
  saved = list(smoke = coef(saved)["smoke", 1], loglik = -deviance(saved) / 2)
), "penalised.json", digits = 10, auto_unbox = TRUE)
