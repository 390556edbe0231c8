# Log-linear models and stratified analyses of public tables, and of sparse random ones.
library(MASS)
control <- glm.control(epsilon = 1e-13, maxit = 200)
# Arrays are written with the last axis changing fastest, as NumPy holds them.
flat <- function(x) as.vector(aperm(x))
as_json <- function(x) list(axes = dimnames(x), counts = flat(x))
poisson_fit <- function(formula, cells, ...) {
  suppressWarnings(glm(formula, poisson, cells, control = control, ...))
}

model <- function(x, margins) {
  names <- names(dimnames(x))
  scaled <- loglin(x, margins, eps = 1e-11, iter = 5000, fit = TRUE, param = TRUE, print = FALSE)
  terms <- sapply(margins, function(m) paste(names[m], collapse = "*"))
  sums <- sapply(names, function(name) "contr.sum", simplify = FALSE)
  fit <- poisson_fit(reformulate(terms, "Freq"), as.data.frame(x), contrasts = sums)
  lambdas <- lapply(names(scaled$param)[-1], function(term) {
    values <- scaled$param[[term]]
    parts <- Map(sprintf, "%s[%s]", strsplit(term, ".", fixed = TRUE)[[1]],
                 if (is.null(dim(values))) list(names(values)) else dimnames(values))
    setNames(as.list(values), do.call(paste, c(unname(expand.grid(parts)), sep = ":")))
  })
  list(
    margins = lapply(margins, function(m) I(names[m])),
    deviance = scaled$lrt, pearson = scaled$pearson, df = scaled$df, aic = AIC(fit),
    fitted = flat(scaled$fit), adjusted = flat(array(rstandard(fit, type = "pearson"), dim(x))),
    lambdas = c(list(Intercept = scaled$param[[1]]), do.call(c, lambdas)),
    lambda_errors = unname(sqrt(diag(vcov(fit))))
  )
}
three_way <- list(
  list(1, 2, 3), list(1:2, 3), list(c(1, 3), 2), list(2:3, 1), list(1:2, c(1, 3)), list(1:2, 2:3),
  list(c(1, 3), 2:3), list(1:2, c(1, 3), 2:3)
)
housing_table <- xtabs(Freq ~ Sat + Infl + Type + Cont, housing)
tables <- list(berkeley = UCBAdmissions, hair = HairEyeColor, housing = housing_table,
               titanic = Titanic, status = occupationalStatus)
models <- list(
  berkeley = lapply(three_way, model, x = UCBAdmissions),
  hair = lapply(three_way, model, x = HairEyeColor),
  housing = lapply(list(list(2:4, 1:2, c(1, 3), c(1, 4)), list(1:2, 3:4)), model, x = housing_table)
)

# With zeros, the cells fitted as zero are dropped, and the rank is that of the design on the rest.
sparse <- function(formula, cells) {
  fit <- poisson_fit(formula, cells)
  free <- fitted(fit) > 1e-6
  list(
    formula = deparse1(formula), deviance = deviance(fit), zeros = sum(!free),
    df = sum(free) - qr(model.matrix(fit)[free, ])$rank,
    pearson = sum(residuals(fit, "pearson")[free]^2)
  )
}
titanic <- lapply(c(Freq ~ .^2, Freq ~ .^3, Freq ~ Class * Sex * Age + Survived * (Class + Sex + Age)),
                  sparse, cells = as.data.frame(Titanic))
named_array <- function(values, shape) {
  axes <- setNames(lapply(shape, function(n) letters[1:n]), c("A", "B", "C"))
  as.table(array(values, shape, axes))
}
set.seed(1)
random <- lapply(1:40, function(i) {
  shape <- sample(2:4, 3, TRUE)
  repeat {
    x <- named_array(rpois(prod(shape), runif(1, 0.5, 1.5)), shape)
    if (all(unlist(lapply(1:3, marginSums, x = x)) > 0)) break
  }
  formulas <- c(Freq ~ (A + B + C)^2, Freq ~ A * C + B * C)
  c(as_json(x), list(models = lapply(formulas, sparse, cells = as.data.frame(x))))
})

status <- as.data.frame(occupationalStatus)
off_diagonal <- status$origin != status$destination
quasi <- loglm(~ origin + destination, occupationalStatus * (1 - diag(8)),
               start = 1 - diag(8), fitted = TRUE, eps = 1e-11, iter = 5000)
trend <- function(u, v, cells) {
  cells$trend <- u[cells$origin] * v[cells$destination]
  fit <- poisson_fit(Freq ~ origin + destination + trend, cells)
  list(estimate = unname(coef(summary(fit))["trend", 1:2]), deviance = deviance(fit), df = fit$df.residual)
}
ordered <- list(
  quasi = list(deviance = quasi$lrt, fitted = flat(fitted(quasi)),
               df = poisson_fit(Freq ~ origin + destination, status[off_diagonal, ])$df.residual),
  uniform = trend(1:8, 1:8, status), scored = trend((1:8)^2, 1:8, status),
  off_diagonal = trend(1:8, 1:8, status[off_diagonal, ])
)

berkeley <- as.data.frame(UCBAdmissions)
coefficients_of <- function(fit) list(estimate = unname(coef(fit)), std_error = unname(sqrt(diag(vcov(fit)))))
logits <- list(
  berkeley = coefficients_of(glm(Admit == "Admitted" ~ Gender + Dept, binomial, berkeley, Freq, control = control)),
  housing = unname(coef(nnet::multinom(Sat ~ Infl + Type + Cont, housing, Freq, reltol = 1e-15, trace = FALSE)))
)
chosen <- function(k) {
  fit <- step(glm(Freq ~ .^4, poisson, as.data.frame(housing_table)), list(lower = ~ Sat + Infl + Type + Cont),
              direction = "backward", k = k, trace = 0)
  list(deviance = deviance(fit), df = fit$df.residual)
}

stratified <- function(x) {
  # mantelhaen.test refuses a stratum of fewer than two.
  y <- x[, , marginSums(x, 3) > 1]
  test <- mantelhaen.test(y, correct = FALSE)
  cells <- setNames(as.data.frame(x), c("A", "B", "C", "Freq"))
  found <- list(cmh = unname(c(test$statistic, test$parameter, test$p.value)),
                homogeneity = sparse(Freq ~ (A + B + C)^2, cells))
  if (all(dim(x)[1:2] == 2)) {
    found$odds_ratio <- unname(c(test$estimate, test$conf.int))
    found$corrected <- unname(mantelhaen.test(y)$statistic)
    # Breslow and Day's statistic is Pearson's, with the odds ratio held at Mantel and Haenszel's.
    cells$held <- log(test$estimate) * (as.integer(cells$A) == 1 & as.integer(cells$B) == 1)
    held <- sparse(Freq ~ A * C + B * C + offset(held), cells)
    found$breslow_day <- c(held$pearson, held$df - 1)
  }
  c(as_json(x), found)
}
strata <- c(
  list(UCBAdmissions, HairEyeColor, marginSums(housing_table, 1:3), marginSums(Titanic, c(4, 1, 2))),
  lapply(1:10, function(i) named_array(rpois(60, 1.2), c(2, 2, 15))),
  lapply(1:5, function(i) named_array(rpois(72, 0.8), c(3, 3, 8)))
)

out <- list(
  tables = lapply(tables, as_json), models = models, titanic = titanic, random = random,
  ordered = ordered, logits = logits, chosen = list(aic = chosen(2), bic = chosen(log(1681))),
  stratified = lapply(strata, stratified)
)
jsonlite::write_json(out, "tables.json", digits = I(10), auto_unbox = TRUE)
