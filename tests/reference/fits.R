# Writes fits.json: fully converged fits of each family and link. Run from this folder.
suppressPackageStartupMessages({
  library(MASS)
  library(brglm2)
  library(splines)
})
icuSetCollate(locale = "en_US")  # so that "<25" sorts alike everywhere
cases <- list()

# `...` are the arguments of om.glm, as expressions. `r` is R's formula where it must differ, and
# `subset` takes out the rows that Oddsmith leaves out by itself.
case <- function(data, formula, family, links, ..., r = formula, subset = "TRUE") {
  for (link in links) {
    options <- list(...)
    cases[[length(cases) + 1]] <<- c(
      list(data = data, formula = formula, family = family, link = link, options = options),
      answers(read.csv(file.path("data", paste0(data, ".csv"))), r, family, link, options, subset)
    )
  }
}

parameter <- function(family) as.numeric(sub(".*[(](.*)[)]", "\\1", family))

r_family <- function(family, link) {
  if (startsWith(family, "tweedie")) {
    power <- c(log = 0, identity = 1, sqrt = 0.5, inverse = -1)[[link]]
    return(statmod::tweedie(parameter(family), power))
  }
  link <- make.link(if (link == "inverse_squared") "1/mu^2" else link)
  if (family == "negative_binomial") return(negative.binomial(1, link))
  if (startsWith(family, "negative")) return(negative.binomial(parameter(family), link))
  get(switch(family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", family))(link)
}

# glm stops on the deviance, which settles long before the coefficients do, so it is restarted.
converge <- function(formula, d, family, start = NULL, ...) {
  environment(formula) <- environment()
  control <- list(epsilon = 1e-14, maxit = 500, ...)
  method <- if (length(list(...))) "brglmFit" else "glm.fit"
  for (round in 1:200) {
    fit <- suppressWarnings(
      glm(formula, family, d, .w, offset = .o, start = start, control = control, method = method)
    )
    before <- start
    start <- ifelse(is.na(coef(fit)), 0, coef(fit))
    if (round > 1 && max(abs(start - before) / (abs(start) + 1e-9)) < 1e-11) return(fit)
  }
  stop("not converged: ", deparse(formula), family$link)
}

# The likelihood with dispersion / weight in each row, at its maximum over the dispersion.
highest_loglik <- function(fit, name) {
  y <- fit$y; mu <- fitted(fit); w <- fit$prior.weights
  at <- function(log_phi) {
    phi <- exp(log_phi) / w
    sum(switch(name,
      gamma = dgamma(y, 1 / phi, scale = mu * phi, log = TRUE),
      inverse_gaussian = statmod::dinvgauss(y, mu, dispersion = phi, log = TRUE),
      log(mapply(function(y, mu, phi) tweedie::dtweedie(y, mu = mu, phi = phi, power = parameter(name)), y, mu, phi))
    ))
  }
  optimize(at, log(deviance(fit) / length(y)) + c(-1, 1), maximum = TRUE, tol = 1e-9)$objective
}

answers <- function(d, formula, name, link, options, subset) {
  value <- function(text, default) {
    rep_len(if (is.null(text)) default else eval(str2lang(text), d), nrow(d))
  }
  d$.w <- value(options$weights, 1)
  d$.o <- value(options$offset, 0) + log(value(options$exposure, 1))
  usable <- which(value(subset))
  rows <- usable[round(seq(1, length(usable), length.out = 4))]
  new <- d[rows, ]
  d <- d[rep(usable, value(options$frequency, 1)[usable]), ]
  formula <- as.formula(formula)
  family <- r_family(name, link)
  start <- NULL
  if (!link %in% c("logit", "probit", "cloglog", "cauchit") && all(d$.o == 0)) {
    # R's own start is often invalid for these links. A constant mean never is.
    y <- model.response(model.frame(formula, d))
    x <- model.matrix(formula, d)
    level <- family$linkfun(if (is.matrix(y)) sum(y[, 1]) / sum(y) else mean(y))
    start <- qr.coef(qr(x), rep(level, nrow(x)))
    start[is.na(start)] <- 0
  }
  fit <- if (is.null(options$method)) {
    tryCatch(converge(formula, d, family), error = function(e) converge(formula, d, family, start))
  } else {
    converge(formula, d, family, start, type = "AS_mean")
  }
  theta <- NULL
  if (name == "negative_binomial") {
    environment(formula) <- environment()
    formula_nb <- update(formula, . ~ . + offset(.o))
    call <- list(formula_nb, d, quote(.w), link = link, start = coef(fit))
    theta <- first <- suppressWarnings(do.call(glm.nb, call))$theta
    # glm.nb finds theta to about 1e-4. The same alternation goes on from there.
    for (round in 1:30) {
      fit <- converge(formula, d, negative.binomial(c(theta), make.link(link)), coef(fit))
      theta <- suppressWarnings(theta.ml(fit$y, fitted(fit), sum(d$.w), d$.w, 100, 1e-12))
    }
    stopifnot(abs(theta / first - 1) < 1e-3)
  }
  known <- name %in% c("binomial", "poisson") || startsWith(name, "negative")
  summary <- summary.glm(fit, dispersion = if (known) 1)
  loglik <- logLik(fit)
  size <- attr(loglik, "df") + !is.null(theta)
  is_weighted_gamma <- name == "gamma" && any(fit$prior.weights != 1)
  if (is_weighted_gamma || name == "inverse_gaussian" || startsWith(name, "tweedie")) {
    size <- fit$rank + 1
    loglik <- highest_loglik(fit, name)
  }
  # The BIC counts trials, or the events in a model of rates.
  n <- nobs(fit)
  has_exposure <- link == "log" && !is.null(fit$offset) && any(fit$offset != 0)
  if (name == "binomial") n <- sum(fit$prior.weights)
  if (grepl("^(poisson|negative)", name) && (has_exposure || !is.null(options$weights))) n <- sum(fit$prior.weights * fit$y)
  eta <- predict.glm(fit, new, se.fit = TRUE, dispersion = summary$dispersion)
  reach <- qt(0.975, if (known) Inf else fit$df.residual) * eta$se.fit
  ends <- cbind(family$linkinv(eta$fit - reach), family$linkinv(eta$fit + reach))
  mean <- predict.glm(fit, new, "response", se.fit = TRUE, dispersion = summary$dispersion)
  table <- coef(summary)[match(names(coef(fit)), rownames(coef(summary))), , drop = FALSE]
  list(
    coef = I(coef(fit)), se = I(table[, 2]), p_value = I(table[, 4]),
    statistics = c(
      list(
        deviance = deviance(fit), null_deviance = fit$null.deviance, df_resid = fit$df.residual,
        df_null = fit$df.null, nobs = nobs(fit), dispersion = summary$dispersion,
        loglik = c(loglik), aic = 2 * size - 2 * c(loglik),
        bic = log(n) * size - 2 * c(loglik)
      ),
      if (!is.null(theta)) list(theta = c(theta))
    ),
    theta_se = attr(theta, "SE"), rows = rows - 1, eta = eta$fit, eta_se = eta$se.fit,
    mean = list(
      estimate = mean$fit, std_error = mean$se.fit,
      conf_low = pmin(ends[, 1], ends[, 2]), conf_high = pmax(ends[, 1], ends[, 2])
    )
  )
}

odds <- c("logit", "probit", "cloglog", "cauchit")
counts <- c("log", "sqrt", "identity")
amounts <- c("inverse", "log", "identity", "sqrt")
girls <- "cbind(Menarche, Total - Menarche) ~ Age"
cancer <- "cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp"
claims <- "Claims ~ District + Group + Age"
damage <- "incidents ~ type + factor(year) + factor(period)"

case("birthwt", "low ~ age + lwt + race + smoke + ht + ui", "binomial", odds)
case("birthwt", "low ~ race + smoke", "binomial", c("log", "identity", "sqrt"))
case("birthwt", "low ~ race * smoke + ns(lwt, 3) + poly(age, 2)", "binomial", "logit")
case("birthwt", "low ~ 0 + race + lwt", "binomial", odds[1:2])
case("birthwt", "low ~ 0 + age + lwt", "binomial", odds[c(1, 3)])
case("birthwt", "low ~ 1", "binomial", "logit")
case("birthwt", "low ~ race + lwt", "binomial", odds[1:2], weights = "ftv + 1")
case("birthwt", "low ~ race + lwt", "binomial", "logit", weights = "ftv", subset = "ftv > 0")
case("birthwt", "low ~ race + bs(lwt, 4)", "binomial", odds[c(1, 3)], frequency = "ftv + 1")
case("birthwt", "low ~ race + lwt", "binomial", odds[1:2], offset = "age / 50")
case("birthwt", "low ~ race + lwt", "binomial", "cloglog", exposure = "age")
case("birthwt", "low ~ lwt + race + I(2 * lwt) + age", "binomial", "logit", r = "low ~ lwt + race + I(0 * lwt) + age")
case("birthwt", "bwt < 3000 ~ race + lwt", "binomial", "logit")
case("quine", "Lrn ~ Eth + Sex + Days", "binomial", "logit", event = "AL", r = "Lrn == 'AL' ~ Eth + Sex + Days")
case("menarche", girls, "binomial", odds)
case("menarche", "Menarche ~ Age", "binomial", odds[1:2], trials = "Total", r = girls)
case("menarche", "Menarche / Total ~ Age", "binomial", odds[1:2], weights = "Total")
case("esoph", cancer, "binomial", odds)
case("esoph", cancer, "binomial", "logit", weights = "1 + ncases %% 3")
case("esoph", cancer, "binomial", "logit", frequency = "1 + ncases %% 3")
case("esoph", cancer, "quasibinomial", odds)
case("esoph", cancer, "quasibinomial", "logit", frequency = "1 + ncases %% 3", weights = "1 / (1 + ncontrols)")
case("menarche", "Menarche / Total ~ Age", "quasibinomial", "logit", weights = "Total")
case("birthwt", "low ~ race + smoke", "quasibinomial", "log")

case("warpbreaks", "breaks ~ wool + tension", "poisson", c(counts, "inverse"))
case("warpbreaks", "breaks ~ wool * tension", "quasipoisson", counts)
case("quine", "Days ~ Eth * Age + Sex + Age:Lrn", "poisson", "log")
case("quine", "Days ~ 0 + Age + Sex", "poisson", counts)
case("insurance", claims, "poisson", "log", exposure = "Holders")
case("insurance", claims, "quasipoisson", "log", offset = "log(Holders)")
case("insurance", paste(claims, "+ offset(log(Holders))"), "poisson", "log")
case("insurance", "Claims ~ 0 + Age + offset(log(Holders))", "poisson", "log")
case("insurance", claims, "poisson", "log", exposure = "Holders", weights = "1 / sqrt(Holders)")
case("insurance", claims, "poisson", "log", exposure = "Holders", frequency = "1 + Claims %% 3")
case("ships", damage, "poisson", "log", exposure = "service", subset = "service > 0")
case("ships", damage, "quasipoisson", "log", exposure = "service", subset = "service > 0")
case("birthwt", "low ~ race + lwt", "poisson", "log")

for (family in c("negative_binomial", "negative_binomial(2.5)")) {
  case("quine", "Days ~ Eth + Sex + Age + Lrn", family, "log")
  case("warpbreaks", "breaks ~ wool + tension", family, counts)
  case("quine", "Days ~ Eth + Age", family, "log", weights = "1 + (Sex == 'F') / 2")
  case("quine", "Days ~ Eth + Age", family, "log", frequency = "1 + Days %% 3")
  case("quine", "Days ~ 0 + Age", family, "log", exposure = "1 + (Lrn == 'SL')")
}
case("warpbreaks", "breaks ~ wool * tension", "negative_binomial", "log")

for (family in c("gaussian", "gamma", "inverse_gaussian")) {
  case("mtcars", "mpg ~ wt + factor(carb)", family, c(amounts, "inverse_squared"))
  case("mtcars", "mpg ~ wt + factor(cyl)", family, amounts[1:3], weights = "drat")
  case("mtcars", "mpg ~ scale(wt) + factor(cyl)", family, "log", frequency = "carb")
  case("mtcars", "mpg ~ wt + hp", family, "log", frequency = "carb", weights = "drat")
  case("mtcars", "mpg ~ wt + hp", family, "log", weights = "am", subset = "am > 0")
  case("trees", "Volume ~ log(Girth)", family, "log", exposure = "Height")
  case("trees", "Volume ~ 0 + I(Girth^2 * Height)", family, "identity")
  case("clotting", "time ~ log(u) * lot", family, "inverse")
}
case("trees", "Volume ~ Girth + offset(Height / 3)", "gaussian", "identity")

for (power in c(1.1, 1.5, 1.9)) {
  case("cereal", "fat ~ protein + mfr + sugars", sprintf("tweedie(%g)", power), "log")
}
case("cereal", "fat ~ protein + mfr", "tweedie(1.5)", "log", weights = "shelf")
case("cereal", "fat ~ protein + mfr", "tweedie(1.5)", "log", frequency = "shelf")
case("cereal", "fat ~ protein + mfr", "tweedie(1.5)", "log", exposure = "calories")
case("mtcars", "mpg ~ wt + factor(cyl)", "tweedie(1.5)", amounts)
for (power in c(2, 3)) case("mtcars", "mpg ~ wt", sprintf("tweedie(%g)", power), "log")

case("endometrial", "HG ~ NV + PI + EH", "binomial", odds[1:3], method = "firth")
case("birthwt", "low ~ race + lwt", "binomial", "cauchit", method = "firth")
case("esoph", cancer, "binomial", odds[1:3], method = "firth")
case("birthwt", "low ~ race + smoke", "binomial", "log", method = "firth")
case("birthwt", "low ~ race + lwt", "binomial", odds[1:2], method = "firth", frequency = "ftv + 1")
case("birthwt", "low ~ race + lwt", "binomial", "logit", method = "firth", weights = "ftv + 1")
case("birthwt", "low ~ 0 + lwt", "binomial", "logit", method = "firth", offset = "age / 50")
case("warpbreaks", "breaks ~ wool + tension", "poisson", counts, method = "firth")
case("ships", damage, "poisson", "log", method = "firth", exposure = "service", subset = "service > 0")

lines <- sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(11), null = "null")
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "fits.json")
