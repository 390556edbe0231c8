# Tests, intervals, selection and robust covariance. Needs car, sandwich, statmod and logistf.
suppressPackageStartupMessages({library(MASS); library(car); library(sandwich); library(logistf)})
tight <- glm.control(epsilon = 1e-14, maxit = 200)
icuSetCollate(locale = "en_US")  # so that "<25" sorts alike everywhere
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
# Scoring converges slowly under some links, and R's errors lag one step behind its estimates.
settle <- function(formula, family, data, ...) {
  arguments <- list(formula = formula, family = family, data = data, control = tight, ...)
  fit <- do.call(glm, arguments)
  for (i in 1:8) fit <- do.call(glm, c(arguments, list(start = replace(coef(fit), is.na(coef(fit)), 0))))
  fit
}
known <- function(fit) fit$family$family %in% c("binomial", "poisson") || inherits(fit, "negbin")

# The model on some columns, with more added to its offset.
refit <- function(fit, x, shift = 0) {
  offset <- shift + if (is.null(fit$offset)) 0 * fit$y else fit$offset
  mu <- fitted(fit)
  for (i in 1:4) {
    new <- glm.fit(x, fit$y, fit$prior.weights, mustart = mu, offset = offset, family = fit$family,
                   control = tight)
    mu <- new$fitted.values
  }
  new
}
# Rao's statistic for going from a refit to the columns x.
rao <- function(small, x) {
  eta <- small$linear.predictors; mu <- small$fitted.values; slope <- small$family$mu.eta(eta)
  root <- sqrt(small$prior.weights * slope^2 / small$family$variance(mu))
  sum(qr.fitted(qr(root * x), root * (small$y - mu) / slope)^2)
}
# R's confint interpolates a spline, which is good to about four digits, so find the roots.
limits <- function(fit) {
  x <- model.matrix(fit); phi <- summary(fit)$dispersion
  cut <- if (known(fit)) qnorm(0.975) else qt(0.975, fit$df.residual)
  t(sapply(seq_len(ncol(x)), function(j) sapply(c(-1, 1), function(side) {
    excess <- function(b) (refit(fit, x[, -j, drop = FALSE], b * x[, j])$deviance - fit$deviance) / phi - cut^2
    ends <- coef(fit)[j] + side * cut * sqrt(vcov(fit)[j, j]) * c(0.5, 1.6)
    uniroot(excess, sort(ends), tol = 1e-12 * abs(diff(ends)))$root
  })))
}
table_of <- function(a, statistic) {
  a <- a[!rownames(a) %in% c("NULL", "(Intercept)", "Residuals"), ]
  list(term = rownames(a), statistic = a[[statistic]], df = a$Df, p = a[[grep("^Pr", names(a))]])
}

describe <- function(name, formula, family, ours, weights = NULL) {
  data <- read(name); w <- if (!is.null(weights)) data[[weights]]
  make <- function(...) {
    if (!identical(family, "nb")) return(settle(as.formula(formula), family, data, weights = w, ...))
    do.call(glm.nb, list(as.formula(formula), data, control = glm.control(1e-12, 200), ...))
  }
  fit <- make(); x <- model.matrix(fit); phi <- summary(fit)$dispersion; term <- attr(x, "assign")
  summed <- make(contrasts = lapply(fit$xlevels, function(levels) "contr.sum"))
  groups <- seq_len(nrow(data)) %% 11
  # The hypothesis b2 = 2 b3, and b4 = the estimate less one standard error.
  value <- coef(fit)[[4]] - sqrt(vcov(fit)[4, 4])
  rows <- rbind(replace(0 * coef(fit), 2:3, c(1, -2)), replace(0 * coef(fit), 4, 1))
  held <- refit(fit, cbind(x[, -(2:4), drop = FALSE], 2 * x[, 2] + x[, 3]), value * x[, 4])
  null <- refit(fit, x[, term == 0, drop = FALSE])
  sequential <- table_of(suppressWarnings(anova(fit, test = if (known(fit)) "LRT" else "F")),
                         if (known(fit)) "Deviance" else "F")
  # anova.glm takes a Tweedie dispersion for known, though summary.glm and car do not.
  if (fit$family$family == "Tweedie")
    sequential$p <- pf(sequential$statistic, sequential$df, fit$df.residual, lower.tail = FALSE)
  list(
    data = name, formula = formula, arguments = c(ours, weights = weights), limits = limits(fit),
    spline_limits = unname(suppressMessages(confint(fit))),
    lr1 = diff(-sapply(0:max(term), function(k) refit(fit, x[, term <= k, drop = FALSE])$deviance)) / phi,
    score1 = sapply(1:max(term), function(k) rao(refit(fit, x[, term < k, drop = FALSE]), x[, term <= k])) / phi,
    sequential = sequential,
    lr2 = table_of(Anova(fit), "LR Chisq"), lr3 = table_of(Anova(summed, type = 3), "LR Chisq"),
    wald2 = table_of(Anova(fit, test = "Wald"), "Chisq"),
    wald3 = table_of(Anova(summed, type = 3, test = "Wald"), "Chisq"),
    f2 = if (!known(fit)) table_of(Anova(fit, test = "F"), "F value"),
    robust2 = table_of(Anova(fit, test = "Wald", vcov. = vcovHC(fit, "HC1")), "Chisq"),
    hypothesis = list(value = value, lr = (held$deviance - fit$deviance) / phi, score = rao(held, x) / phi,
                      wald = linearHypothesis(fit, rows, c(0, value))$Chisq[2]),
    null = list(lr = (null$deviance - fit$deviance) / phi, score = rao(null, x) / phi, df = sum(term > 0)),
    hc = sapply(paste0("HC", 0:3), function(k) unname(vcovHC(fit, k)), simplify = FALSE),
    clustered = c(sapply(paste0("HC", 0:1), function(k) unname(vcovCL(fit, groups, k)), simplify = FALSE),
                  list(HC2 = adjusted(fit, groups, 0.5), HC3 = adjusted(fit, groups, 1)))
  )
}
# Pearson residuals times (I - H)^-power within each cluster, straight from the definition.
adjusted <- function(fit, groups, power) {
  z <- sqrt(weights(fit, "working")) * model.matrix(fit); bread <- solve(crossprod(z))
  r <- sqrt(weights(fit, "working")) * residuals(fit, "working")
  scores <- sapply(split(seq_along(r), groups), function(i) {
    zi <- z[i, , drop = FALSE]; e <- eigen(diag(length(i)) - zi %*% bread %*% t(zi), TRUE)
    t(zi) %*% e$vectors %*% (e$values^-power * crossprod(e$vectors, r[i]))
  })
  unname(bread %*% tcrossprod(scores) %*% bread)
}

models <- list(
  logistic = describe("birthwt", "low ~ age + lwt + race * smoke", binomial(), list(family = "binomial")),
  probit = describe("esoph", "cbind(ncases, ncontrols) ~ alcgp + tobgp", binomial("probit"),
                    list(family = "binomial", link = "probit")),
  poisson = describe("insurance", "Claims ~ District + Group * Age + offset(log(Holders))", poisson(),
                     list(family = "poisson")),
  quasipoisson = describe("quine", "Days ~ Eth * Sex * Lrn + Age", quasipoisson(), list(family = "quasipoisson")),
  negative_binomial = describe("quine", "Days ~ Eth * Age + Sex", "nb", list(family = "negative_binomial")),
  gaussian = describe("birthwt", "bwt ~ race * smoke + lwt", gaussian(), list(family = "gaussian"), "age"),
  nested = describe("quine", "Days ~ Eth + Eth:Age + Sex", gaussian(), list(family = "gaussian")),
  no_intercept = describe("warpbreaks", "breaks ~ 0 + wool * tension", poisson(), list(family = "poisson")),
  gamma = describe("birthwt", "bwt ~ lwt + race * ui", Gamma("log"), list(family = "gamma", link = "log"), "age"),
  inverse_gaussian = describe("warpbreaks", "breaks ~ wool * tension", inverse.gaussian("log"),
                              list(family = "inverse_gaussian", link = "log")),
  tweedie = describe("quine", "Days ~ Eth + Age + Lrn", statmod::tweedie(1.5, 0), list(family = "tweedie(1.5)"))
)

births <- read("birthwt"); quine <- read("quine"); endometrial <- read("endometrial")
linear <- settle(bwt ~ lwt + race + smoke, gaussian(), births)
linear_clustered <- sapply(c("HC2", "HC3"), function(k) sqrt(diag(vcovCL(linear, births$age, k))), simplify = FALSE)

# One cell of Age by Lrn is empty.
empty <- settle(Days ~ Age * Lrn + Sex, poisson(), quine)
# A tighter tolerance would keep R from seeing that a column is aliased.
summed <- glm(Days ~ Age * Lrn + Sex, poisson(), quine, control = glm.control(1e-10),
              contrasts = list(Age = "contr.sum", Lrn = "contr.sum"))
dropped <- drop1(summed, ~., test = "LRT")[-1, ]
aliased <- list(lr2 = table_of(Anova(empty), "LR Chisq"), lr3 = list(statistic = dropped$LRT, df = dropped$Df),
                hc1 = sqrt(diag(vcovHC(empty, "HC1"))))

separated <- suppressWarnings(glm(HG ~ NV + PI + EH, binomial, endometrial, control = glm.control(1e-14, 30)))
x <- model.matrix(separated)
held_at <- function(j, b) suppressWarnings(
  glm.fit(x[, -j], endometrial$HG, offset = b * x[, j], family = binomial(), control = glm.control(1e-14, 30)))
root <- function(j, ends) uniroot(
  function(b) held_at(j, b)$deviance - separated$deviance - qchisq(0.95, 1), ends, tol = 1e-12)$root
separation <- list(NV = root(2, c(0, 5)), EH = c(root(4, c(-6, -3)), root(4, c(-3, 0))),
                   lr = sapply(2:4, function(j) held_at(j, 0)$deviance - separated$deviance),
                   score = sapply(2:4, function(j) rao(held_at(j, 0), x)),
                   hc0 = sqrt(diag(vcovHC(settle(HG ~ PI + EH, binomial(), subset(endometrial, NV == 0)), "HC0"))))

exact <- logistf.control(maxit = 500, lconv = 1e-12, gconv = 1e-10, xconv = 1e-10)
firth <- function(formula, data) {
  fit <- logistf(formula, data, control = exact, plcontrol = logistpl.control(500, lconv = 1e-11, xconv = 1e-10))
  list(formula = deparse(formula), coef = coef(fit), low = fit$ci.lower, high = fit$ci.upper, p = fit$prob,
       last_two = -2 * unname(diff(rev(logistftest(fit, length(coef(fit)) - 1:0, control = exact)$loglik))))
}

chain <- list(bwt ~ lwt, bwt ~ lwt + race, bwt ~ lwt + race * smoke)
gammas <- lapply(chain, settle, family = Gamma("log"), data = births)
logits <- lapply(list(low ~ I(lwt + 2 * age), low ~ lwt + age + race), settle, family = binomial(), data = births)
counts <- lapply(list(Days ~ Eth, Days ~ Eth + Age), glm.nb, data = quine, control = glm.control(1e-12, 200))
compared <- list(
  f = as.list(anova(gammas[[1]], gammas[[2]], gammas[[3]], test = "F")[-1, c("F", "Pr(>F)")]),
  aic = sapply(gammas, AIC), bic = sapply(gammas, BIC),
  lr = anova(logits[[1]], logits[[2]], test = "LRT")$Deviance[2],
  score = anova(logits[[1]], logits[[2]], test = "Rao")$Rao[2],
  theta = anova(counts[[1]], counts[[2]])[2, "LR stat."]
)

stepped <- function(formula, family, direction, criterion) {
  full <- do.call(glm, list(formula, family, births, control = tight))
  from <- if (direction == "forward") update(full, . ~ 1) else full
  found <- step(from, list(lower = ~1, upper = formula), direction = direction, trace = 0,
                k = if (criterion == "aic") 2 else log(nrow(births)))
  list(formula = paste(deparse(formula), collapse = ""), family = family, direction = direction,
       criterion = criterion, steps = I(as.character(found$anova$Step[-1])), deviance = I(found$anova$`Resid. Dev`),
       value = if (criterion == "aic") AIC(found) else BIC(found))
}
selected <- list()
for (direction in c("backward", "forward", "both")) for (criterion in c("aic", "bic")) selected <- c(selected, list(
  stepped(low ~ (age + lwt + smoke + ui)^2 + race + ht + ftv, "binomial", direction, criterion),
  stepped(bwt ~ age + lwt + race * smoke + ptl + ht + ui, "gaussian", direction, criterion)))

writeLines(jsonlite::toJSON(list(
  models = models, linear_clustered = linear_clustered, aliased = aliased, separation = separation,
  firth = list(endometrial = firth(HG ~ NV + PI + EH, endometrial), birthwt = firth(low ~ age + ht + race, births)),
  compared = compared, selected = selected
), digits = I(10), auto_unbox = TRUE, null = "null"), "inference.json")
