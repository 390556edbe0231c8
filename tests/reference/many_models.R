# One glm for each group, and one for each candidate, in plain loops.
read <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
strict <- glm.control(epsilon = 1e-13, maxit = 100)

by_group <- function(data, formula, family, by, options) {
  rows <- read(data)
  fits <- lapply(split(rows, rows[[by]]), function(own) glm(formula, family, own, control = strict))
  table <- do.call(rbind, lapply(fits, function(fit) coef(summary(fit))))
  list(
    data = data, formula = deparse(formula), by = by, options = options,
    estimate = unname(table[, 1]), std_error = unname(table[, 2]), p_value = unname(table[, 4]),
    adjusted_p = unname(ave(table[, 4], rownames(table), FUN = function(p) p.adjust(p, "BH"))),
    deviance = unname(sapply(fits, deviance))
  )
}

screened <- function(data, formula, family, candidates, options) {
  rows <- read(data)
  found <- sapply(candidates, function(name) {
    fit <- glm(update(formula, paste("~ . +", name)), family, rows, control = strict)
    test <- if (fit$family$family %in% c("binomial", "poisson")) "LRT" else "F"
    last <- tail(anova(fit, test = test), 1)
    one <- if (last$Df == 1) tail(coef(summary(fit)), 1)[1:2] else c(NA, NA)
    c(one, last$Df, last[[ncol(last)]])
  })
  list(
    data = data, formula = deparse(formula), candidates = candidates, options = options,
    estimate = unname(found[1, ]), std_error = unname(found[2, ]), df = unname(found[3, ]),
    p_value = unname(found[4, ]), adjusted_p = p.adjust(unname(found[4, ]), "holm")
  )
}

groups <- list(
  logistic = by_group("birthwt", low ~ lwt + smoke, binomial, "race", list(family = "binomial")),
  probit = by_group("nhanes", HI_CHOL ~ RIAGENDR + agecat, binomial("probit"), "SDMVPSU", list(link = "probit")),
  trials = by_group("esoph", cbind(ncases, ncontrols) ~ alcgp, binomial, "tobgp", list(family = "binomial")),
  rates = by_group("insurance", Claims ~ Age + offset(log(Holders)), poisson, "District", list(family = "poisson")),
  linear = by_group("dietox", Weight ~ Time + I(Time^2), gaussian, "Pig", list(family = "gaussian")),
  gamma = by_group("airquality", Ozone ~ Wind, Gamma("log"), "Month", list(family = "gamma", link = "log"))
)
screens <- list(
  logistic = screened("birthwt", low ~ age, binomial, c("lwt", "race", "smoke", "ptl", "ht", "ftv", "log(lwt)"),
    list(family = "binomial")),
  cloglog = screened("pima", type ~ glu, binomial("cloglog"), c("bp", "skin", "bmi", "ped"), list(link = "cloglog")),
  counts = screened("biochemists", art ~ fem, poisson, c("mar", "kid5", "phd", "ment"), list(family = "poisson")),
  quasi = screened("biochemists", art ~ fem, quasipoisson, c("kid5", "phd", "ment"), list(family = "quasipoisson")),
  linear = screened("mtcars", mpg ~ wt, gaussian, c("cyl", "disp", "hp", "drat", "qsec"), list(family = "gaussian"))
)
jsonlite::write_json(list(groups = groups, screens = screens), "many_models.json", digits = 10, auto_unbox = TRUE)
