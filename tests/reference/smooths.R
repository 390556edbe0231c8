# Smooth terms, from mgcv with bs = "cr" and REML, on the knots that the manual describes.
library(mgcv)

read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)

knots_of <- function(x, k = 10) {
  x <- unique(x)
  knots <- unname(quantile(x, seq(0, 1, length = k)))
  ends <- (range(x) - median(x)) / IQR(x)
  scale <- 10^(2 - floor(log10(diff(ends))))
  ends <- c(floor(ends[1] * scale + 1e-9), ceiling(ends[2] * scale - 1e-9)) / scale
  replace(knots, c(1, k), median(x) + IQR(x) * ends)
}
strict <- gam.control(epsilon = 1e-9, newton = list(conv.tol = 1e-9), scale.est = "pearson")

cases <- list()
add <- function(name, data, ours, family, k, options = NULL, theirs = ours, ...) {
  rows <- read(data)
  knots <- Map(function(x, count) knots_of(rows[[x]], count), names(k), k)
  formula <- as.formula(gsub("\\bs\\(([a-zA-Z._]+)", "s(\\1, bs = 'cr'", theirs))
  fit <- gam(formula, family, rows, knots = knots, method = "REML", control = strict, ...)
  if (grepl("quasi", fit$family$family)) {
    # mgcv chooses the smoothness at a dispersion from the deviance, and Oddsmith at Pearson's.
    for (i in 1:8) {
      scale <- sum(residuals(fit, "pearson")^2) / fit$df.residual
      fit <- gam(formula, family, rows, knots = knots, method = "REML", control = strict, scale = scale)
    }
  }
  # Some rows, and the same beyond each end of the first smooth's variable.
  new <- rows[round(seq(1, nrow(rows), length = 12)), ]
  x <- rows[[names(k)[1]]]
  new[1:2, names(k)[1]] <- range(x) + c(-0.2, 0.2) * diff(range(x))
  link <- predict(fit, new, se.fit = TRUE)
  table <- summary(fit)$s.table
  cases[[name]] <<- list(
    data = data, formula = ours, options = options, knots = knots, new = new,
    link = unname(c(link$fit)), unit_se = unname(c(link$se.fit)) / sqrt(fit$sig2),
    edf = I(unname(table[, "edf"])), test_df = I(unname(table[, "Ref.df"])),
    p_value = I(unname(table[, "p-value"])), deviance = deviance(fit),
    leverage = unname(head(fit$hat, 10)),
    pearson = sum(residuals(fit, "pearson")^2), df_resid = nrow(rows) - sum(fit$edf),
    theta = if (!is.null(fit$family$getTheta)) fit$family$getTheta(TRUE),
    fixed = as.list(coef(fit)[seq_len(fit$nsdf)])
  )
}

add("mcycle", "mcycle", "accel ~ s(times, k=20)", gaussian, c(times = 20), list(family = "gaussian"))
add("pima", "pima", "type ~ s(age) + s(bmi) + s(ped) + glu", binomial, c(age = 10, bmi = 10, ped = 10))
add("birthwt", "birthwt", "low ~ s(lwt) + s(age) + smoke", binomial("probit"), c(lwt = 10, age = 10),
  list(link = "probit"))
add("birthwt_by", "birthwt", "bwt ~ race + s(lwt) + s(age, k=6, by=race)", gaussian, c(age = 6, lwt = 10),
  list(family = "gaussian"))
add("menarche", "menarche", "cbind(Menarche, Total - Menarche) ~ s(Age)", binomial("cloglog"), c(Age = 10),
  list(link = "cloglog"))
add("trees", "trees", "Volume ~ s(Girth) + s(Height, k=5)", Gamma("log"), c(Girth = 10, Height = 5),
  list(family = "gamma", link = "log"))
add("ozone_gamma", "airquality", "Ozone ~ s(Wind) + s(Temp) + s(Solar.R)", Gamma("log"),
  c(Wind = 10, Temp = 10, Solar.R = 10), list(family = "gamma", link = "log"))
add("ozone_inverse_gaussian", "airquality", "Ozone ~ s(Wind) + s(Solar.R)", inverse.gaussian("log"),
  c(Wind = 10, Solar.R = 10), list(family = "inverse_gaussian", link = "log"))
add("cereal", "cereal", "fat ~ s(calories) + s(sugars)", Tweedie(1.5, link = "log"),
  c(calories = 10, sugars = 10), list(family = "tweedie(1.5)"))
for (name in c("poisson", "quasipoisson", "negative_binomial")) {
  family <- if (name == "negative_binomial") nb() else get(name)
  add(name, "biochemists", "art ~ s(ment) + s(phd) + fem + kid5", family, c(ment = 10, phd = 10),
    list(family = name))
}
add("mtcars", "mtcars", "mpg ~ s(hp, k=6) + s(wt, k=6) + am", gaussian("log"), c(hp = 6, wt = 6),
  list(family = "gaussian", link = "log"))
add("schools", "apistrat", "api00 ~ stype + s(ell) + s(meals, by=stype)", gaussian, c(meals = 10, ell = 10),
  list(family = "gaussian"))
add("trade", "trade", "Euros ~ s(dist_km) + Year", Gamma("log"), c(dist_km = 10),
  list(family = "gamma", link = "log"))
add("respiratory", "respiratory", "outcome ~ treat + s(age, by=treat) + baseline", binomial, c(age = 10))
add("infert", "infert", "spontaneous ~ s(age) + case", poisson, c(age = 10), list(family = "poisson"))
add("ozone_quasipoisson", "airquality", "Ozone ~ s(Temp) + s(Wind, k=5)", quasipoisson, c(Temp = 10, Wind = 5),
  list(family = "quasipoisson"))

# With random effects. mgcv uses Laplace's approximation, and integrates out the fixed part too.
add_mixed <- function(name, data, ours, theirs, family, k, groups, options) {
  rows <- read(data)
  rows[groups] <- lapply(rows[groups], factor)
  knots <- Map(function(x, count) knots_of(rows[[x]], count), names(k), k)
  fit <- gam(theirs, family, rows, knots = knots, method = "REML", control = strict)
  is_random <- sapply(fit$smooth, inherits, "random.effect")
  labels <- sapply(fit$smooth, `[[`, "label")
  new <- rows[round(seq(1, nrow(rows), length = 12)), ]
  typical <- predict(fit, new, se.fit = TRUE, exclude = labels[is_random])
  deviations <- sqrt(fit$reml.scale / fit$sp[is_random] * sapply(fit$smooth[is_random], `[[`, "S.scale"))
  table <- summary(fit, re.test = FALSE)$s.table
  mixed[[name]] <<- list(
    data = data, formula = ours, options = options, rows = round(seq(1, nrow(rows), length = 12)) - 1,
    typical = unname(c(typical$fit)), se = unname(c(typical$se.fit)), known = unname(c(predict(fit, new))),
    edf = I(unname(table[, "edf"])), p_value = I(unname(table[, "p-value"])),
    deviations = I(unname(deviations)), dispersion = fit$reml.scale
  )
}
mixed <- list()
add_mixed("pigs", "dietox", "Weight ~ s(Time, k=4) + Cu + (1 | Pig)",
  Weight ~ s(Time, k = 4, bs = "cr") + Cu + s(Pig, bs = "re"),
  gaussian, c(Time = 4), c("Pig", "Cu"), list(family = "gaussian"))
add_mixed("pigs_slopes", "dietox", "Weight ~ s(Time, k=4, by=Cu) + (Time || Pig)",
  Weight ~ Cu + s(Time, k = 4, bs = "cr", by = Cu) + s(Pig, bs = "re") + s(Pig, Time, bs = "re"),
  gaussian, c(Time = 4), c("Pig", "Cu"), list(family = "gaussian"))
add_mixed("ozone", "airquality", "log(Ozone) ~ s(Wind) + s(Temp) + (1 | Day) + (1 | Month)",
  log(Ozone) ~ s(Wind, bs = "cr") + s(Temp, bs = "cr") + s(Day, bs = "re") + s(Month, bs = "re"),
  gaussian, c(Wind = 10, Temp = 10), c("Day", "Month"), list(family = "gaussian"))
add_mixed("epilepsy", "epil", "y ~ s(base) + trt + (1 | subject)",
  y ~ s(base, bs = "cr") + trt + s(subject, bs = "re"),
  poisson, c(base = 10), "subject", list(family = "poisson", quadrature = 1))
add_mixed("students", "biochemists", "art ~ s(ment) + fem + (1 | phd)",
  art ~ s(ment, bs = "cr") + fem + s(phd, bs = "re"),
  poisson, c(ment = 10), "phd", list(family = "poisson", quadrature = 1))
add_mixed("pima_binary", "pima", "type ~ s(age) + s(bmi) + (1 | npreg)",
  type ~ s(age, bs = "cr") + s(bmi, bs = "cr") + s(npreg, bs = "re"),
  binomial, c(age = 10, bmi = 10), "npreg", list(quadrature = 1))

jsonlite::write_json(list(alone = cases, mixed = mixed), "smooths.json",
  digits = 8, auto_unbox = TRUE, null = "null", dataframe = "columns")
