# Residuals, influence, tests of fit and performance, for tests/diagnostics.
suppressMessages({ library(MASS); library(splines); library(statmod) })
icuSetCollate(locale = "en_US")  # so that "<25" sorts alike everywhere
tight <- glm.control(epsilon = 1e-9, maxit = 200)  # any tighter, and glm misses aliased columns
load <- function(name) {
  d <- read.csv(if (name == "challenger") "../../examples/challenger.csv"
                else file.path("data", paste0(name, ".csv")))
  for (k in names(d)) if (is.character(d[[k]])) d[[k]] <- factor(d[[k]], sort(unique(d[[k]])))
  d
}
# R takes its weights from the last iteration but one, so start again from the answer.
settled <- function(formula, family, d, w = rep(1, nrow(d))) {
  environment(formula) <- environment(); start <- NULL
  for (round in 1:30) {
    m <- glm(formula, family, d, weights = w, control = tight, start = start)
    start <- ifelse(is.na(coef(m)), 0, coef(m))
  }
  m
}
known <- function(m) grepl("^(binomial|poisson|Negative)", m$family$family)
dispersion <- function(m) if (known(m)) 1 else sum(residuals(m, "pearson")^2) / m$df.residual

# Rao's statistic for more columns, by weighted least squares of the working residuals.
added <- function(m, columns) {
  X <- model.matrix(m); r <- residuals(m, "working"); w <- m$weights
  larger <- lm.wfit(cbind(X, columns), r, w)
  before <- sum(w * r^2); after <- sum(w * larger$residuals^2); df <- larger$rank - m$rank
  if (known(m)) return(c(before - after, df, pchisq(before - after, df, lower.tail = FALSE)))
  f <- (before - after) / df / (after / larger$df.residual)
  c(f, df, pf(f, df, larger$df.residual, lower.tail = FALSE))
}
spline_of <- function(x, repeats, type) {
  shares <- c(.05, .35, .65, .95); k <- quantile(rep(x, repeats), shares, type = type)
  if (anyDuplicated(k)) k <- quantile(unique(x), shares)
  ns(x, knots = k[2:3], Boundary.knots = k[c(1, 4)])
}

# P(Y < y) and P(Y <= y), between which a quantile residual's probability lies.
bounds <- function(m, kind) {
  y <- m$y; mu <- fitted(m); w <- m$prior.weights; phi <- dispersion(m) / w
  both <- function(p, count) list(p(round(count) - 1), p(round(count)))
  switch(kind,
    binomial = both(function(k) pbinom(k, w, mu), w * y),
    poisson = both(function(k) ppois(k, w * mu), w * y),
    negative_binomial = both(function(k) pnbinom(k, size = m$theta, mu = mu), y),
    gaussian = rep(list(pnorm(y, mu, sqrt(phi))), 2),
    gamma = rep(list(pnorm(qresiduals(m))), 2),
    inverse_gaussian = rep(list(pinvgauss(y, mu, dispersion = phi)), 2),
    "tweedie(1.5)" = { p <- tweedie::ptweedie.series(y, 1.5, mu, phi); list(p * (y > 0), p) })
}

case <- function(data, formula, name, family, link = NULL, weights = NULL, curved = NULL) {
  d <- load(data); w <- if (is.null(weights)) rep(1, nrow(d)) else eval(str2lang(weights), d)
  theta <- if (is.null(family)) glm.nb(as.formula(formula), d, control = glm.control(1e-12, 200))$theta
  m <- settled(as.formula(formula), if (is.null(family)) negative.binomial(theta) else family, d, w)
  m$theta <- theta
  h <- hatvalues(m); phi <- dispersion(m)
  # R divides a negative binomial's studentised residuals by a scale, though its dispersion is 1.
  student <- rstudent(m) * if (is.null(family)) influence(m)$sigma else 1
  log_exposure <- if (is.null(m$offset) || m$family$link != "log") 0 else m$offset
  # Knots go by the weights. Those that are not trials invert the distribution function.
  repeats <- m$prior.weights
  type <- if (is.null(weights) || grepl("binomial", m$family$family)) 7 else 2
  several <- length(attr(terms(m), "term.labels")) > 1 && !anyNA(coef(m))
  list(
    data = data, formula = formula, family = name, link = link, weights = weights,
    response = residuals(m, "response"), pearson = residuals(m, "pearson"),
    deviance = residuals(m, "deviance"),
    standardized = rstandard(m) * sqrt(summary(m)$dispersion / phi), studentized = student,
    leverage = h, cooks_distance = cooks.distance(m, dispersion = phi),
    # R's DFBETAS has the wrong sign under a falling link.
    dfbetas = unname(dfbetas(m)) * sign(m$family$mu.eta(m$linear.predictors)),
    bounds = lapply(bounds(m, name), unname),
    gvif = if (several) as.matrix(suppressMessages(car::vif(m)))[, 1],
    link_test = added(m, (m$linear.predictors - log_exposure)^2),
    linearity = sapply(curved, function(x) added(m, spline_of(eval(str2lang(x), d), repeats, type)), simplify = FALSE))
}

births <- "low ~ age + lwt + race + smoke"
cases <- list(
  challenger = case("challenger", "cbind(damage, 6 - damage) ~ temp", "binomial", binomial(), curved = "temp"),
  logistic = case("birthwt", paste(births, "+ ftv"), "binomial", binomial(), curved = c("age", "lwt", "ftv")),
  interaction = case("birthwt", "low ~ race * lwt + poly(age, 2)", "binomial", binomial("cloglog"), "cloglog", curved = "lwt"),
  aliased = case("birthwt", "low ~ age + lwt + I(age + lwt) + race", "binomial", binomial("probit"), "probit"),
  proportions = case("menarche", "I(Menarche / Total) ~ Age", "binomial", binomial(), weights = "Total", curved = "Age"),
  quasibinomial = case("esoph", "cbind(ncases, ncontrols) ~ agegp + alcgp", "quasibinomial", quasibinomial()),
  offset = case("insurance", "Claims ~ District + Group + Age + offset(log(Holders))", "poisson", poisson()),
  rates = case("insurance", "I(Claims / Holders) ~ Group + Age", "quasipoisson", quasipoisson(), weights = "Holders"),
  sqrt = case("warpbreaks", "breaks ~ wool + tension", "poisson", poisson("sqrt"), "sqrt"),
  negative_binomial = case("quine", "Days ~ Eth + Sex + Age + Lrn", "negative_binomial", NULL),
  gaussian = case("mtcars", "mpg ~ wt + hp + factor(cyl)", "gaussian", gaussian(), weights = "carb", curved = c("wt", "hp")),
  gamma = case("clotting", "time ~ log(u) + lot", "gamma", Gamma(), curved = "log(u)"),
  weighted_gamma = case("trees", "Volume ~ Girth + Height", "gamma", Gamma("log"), "log", "Height", c("Girth", "Height")),
  inverse_gaussian = case("trees", "Volume ~ log(Girth) + Height", "inverse_gaussian", inverse.gaussian("log"), "log"),
  tweedie = case("cereal", "fat ~ calories + sugars", "tweedie(1.5)", tweedie(1.5, 0), curved = c("calories", "sugars")))

# The tests over patterns are R's own deviance and Pearson statistic, on data added up beforehand.
pooled <- function(m) c(deviance(m), sum(residuals(m, "pearson")^2), m$df.residual)
b <- load("birthwt"); i <- load("insurance"); o <- load("challenger"); e <- load("esoph")
orings <- settled(cbind(s, f) ~ temp, binomial(), aggregate(cbind(s = damage, f = 6 - damage) ~ temp, o, sum))
set.seed(1)
replicates <- suppressWarnings(sapply(simulate(orings, 10000), function(y) pooled(glm(y ~ orings$model$temp, binomial))))
patterns <- list(
  binary = pooled(settled(cbind(s, f) ~ race + smoke, binomial(), aggregate(cbind(s = low, f = 1 - low) ~ race + smoke, b, sum))),
  exposure = pooled(settled(Claims ~ Group + Age + offset(log(Holders)), poisson(), aggregate(cbind(Claims, Holders) ~ Group + Age, i, sum))),
  challenger = pooled(orings), bootstrap = rowMeans(replicates[1:2, ] >= pooled(orings)[1:2]))

# Osius and Rojek's statistic for single trials, where Pearson's has mean n.
m <- settled(as.formula(births), binomial(), b[!duplicated(b[c("age", "lwt", "race", "smoke")]), ])
p <- fitted(m); v <- p * (1 - p)
osius_rojek <- (sum(residuals(m, "pearson")^2) - length(p)) / sqrt(sum(v * lm.wfit(model.matrix(m), (1 - 2 * p) / v, v)$residuals^2))

hosmer <- function(y, p, lost) {
  g <- droplevels(cut(p, unique(quantile(p, 0:10 / 10)), include.lowest = TRUE))
  seen <- rowsum(cbind(y, 1 - y), g); said <- rowsum(cbind(p, 1 - p), g); x <- sum((seen - said)^2 / said)
  list(test = c(x, nlevels(g) - lost, pchisq(x, nlevels(g) - lost, lower.tail = FALSE)),
       predicted = tapply(p, g, mean), observed = tapply(y, g, mean),
       limits = unname(t(sapply(split(y, g), function(y) suppressWarnings(prop.test(sum(y), length(y), correct = FALSE))$conf.int))))
}
scores <- function(y, p, lost) {
  loglik <- sum(dbinom(y, 1, p, log = TRUE)); null <- sum(dbinom(y, 1, mean(y), log = TRUE)); n <- length(y)
  curve <- pROC::roc(y, p, direction = "<", quiet = TRUE); cox_snell <- 1 - exp(2 * (null - loglik) / n)
  d <- data.frame(y, eta = qlogis(p)); wald <- function(m, k) c(coef(m)[k], confint.default(m)[k, ])
  list(auc = as.numeric(pROC::ci.auc(curve))[c(2, 1, 3)], sensitivity = rev(curve$sensitivities),
       specificity = rev(curve$specificities), r2_mcfadden = 1 - loglik / null, r2_cox_snell = cox_snell,
       r2_nagelkerke = cox_snell / (1 - exp(2 * null / n)), r2_tjur = mean(p[y == 1]) - mean(p[y == 0]),
       brier = mean((y - p)^2), log_loss = -loglik / n, hosmer = hosmer(y, p, lost),
       counts = as.vector(table(p < 0.3, y == 0)),
       calibration_intercept = wald(settled(y ~ offset(eta), binomial(), d), 1),
       calibration_slope = wald(settled(y ~ eta, binomial(), d), 2))
}
odd <- seq_len(nrow(b)) %% 2 == 1
half <- settled(as.formula(births), binomial(), b[odd, ])
trials <- cbind(o[rep(1:23, each = 6), ], y = as.numeric(rep(1:6, 23) <= rep(o$damage, each = 6)))
claims <- settled(Claims ~ Group + Age + offset(log(Holders)), poisson(), i[as.character(i$District) < "d3", ])
rest <- i[as.character(i$District) >= "d3", ]; mu <- predict(claims, rest, type = "response")
flat <- settled(Claims ~ offset(log(Holders)), poisson(), rest)
performance <- list(
  fitted = scores(b$low, fitted(settled(as.formula(births), binomial(), b)), 2),
  new = scores(b$low[!odd], predict(half, b[!odd, ], type = "response"), 0),
  grouped = scores(trials$y, predict(orings, trials, type = "response"), 2),
  counts = list(r2_deviance = 1 - sum(poisson()$dev.resids(rest$Claims, mu, 1)) / deviance(flat),
                r2_mcfadden = 1 - sum(dpois(rest$Claims, mu, log = TRUE)) / as.numeric(logLik(flat)),
                rmse = sqrt(weighted.mean(((rest$Claims - mu) / rest$Holders)^2, rest$Holders)),
                mae = weighted.mean(abs(rest$Claims - mu) / rest$Holders, rest$Holders),
                calibration_intercept = log(sum(rest$Claims) / sum(mu))))

# Dean and Lawless's adjusted score statistic, and the outlier test of car.
s <- load("ships"); s <- s[s$service > 0, ]
m <- settled(incidents ~ type + factor(year) + offset(log(service)), poisson(), s); mu <- fitted(m); h <- hatvalues(m)
outlier <- car::outlierTest(lm(mpg ~ wt + hp, load("mtcars")))
warp <- pooled(settled(breaks ~ wool * tension, poisson(), load("warpbreaks")))
others <- list(
  dean = sum((s$incidents - mu)^2 - s$incidents + h * mu) / sqrt(2 * sum((1 - h) * mu^2)),
  zeros = c(sum(s$incidents == 0), sum(dpois(0, mu))), osius_rojek = osius_rojek,
  warpbreaks = c(warp[2:3], pchisq(warp[2], warp[3], lower.tail = FALSE)),
  outlier = c(outlier$rstudent, outlier$bonf.p),
  rao = anova(orings, settled(cbind(s, f) ~ temp + I(temp^2), binomial(), orings$data), test = "Rao")$Rao[2])

p <- c(1e-6, .025, .5, .975)
laws <- list(p = p, binomial = qbinom(p, 7, .3) / 7, poisson = qpois(p, 6) / 2,
  negative_binomial = qnbinom(p, size = 2, mu = 3), gamma = qgamma(p, 4, scale = .75),
  inverse_gaussian = qinvgauss(p, 3, dispersion = .2), gaussian = qnorm(p, 3, 1),
  tweedie = tweedie::ptweedie.series(c(0, .1, 3, 30), 1.5, 3, 2))

jsonlite::write_json(list(cases = cases, patterns = patterns, performance = performance, others = others, laws = laws),
                     "diagnostics.json", digits = I(9), auto_unbox = TRUE, null = "null")
