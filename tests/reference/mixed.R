# Mixed models of public data, by glmmTMB, lme4 and lmerTest. Run from this folder.
# It writes mixed.json, with the columns that the models use, and examples/toenail.csv.
suppressMessages({library(glmmTMB); library(lmerTest)})
sets <- list(
  toenail = with(lme4::toenail, data.frame(patient = as.integer(as.character(patientID)),
    treatment = treatment, month = round(time, 2), severe = as.integer(outcome != "none or mild"))),
  cbpp = lme4::cbpp, grouseticks = lme4::grouseticks, sleepstudy = lme4::sleepstudy,
  Penicillin = lme4::Penicillin, Pastes = lme4::Pastes, Dyestuff2 = lme4::Dyestuff2,
  cake = lme4::cake, Arabidopsis = lme4::Arabidopsis, Owls = glmmTMB::Owls,
  Salamanders = glmmTMB::Salamanders, epil = MASS::epil, Oats = nlme::Oats,
  bacteria = transform(MASS::bacteria, y = as.integer(y == "y")), Machines = nlme::Machines,
  Orthodont = nlme::Orthodont, RatPupWeight = nlme::RatPupWeight, ChickWeight = ChickWeight)
# Text columns have their levels in alphabetical order in both programs.
sets <- lapply(sets, function(d) data.frame(lapply(d, function(x) if (is.factor(x)) as.character(x) else x)))
write.csv(sets$toenail, "../../examples/toenail.csv", row.names = FALSE, quote = FALSE)
used <- list()
case <- function(data, formula, family, link, more) {
  used[[data]] <<- union(used[[data]], all.vars(as.formula(formula)))
  c(list(data = data, formula = formula, family = family, link = link), more)
}
deviations <- function(parts) sort(unname(unlist(lapply(parts, attr, "stddev"))))

laplace <- function(data, formula, name, link, ...) {
  family <- switch(name, binomial = binomial(link), poisson = poisson(), gamma = Gamma("log"),
    negative_binomial = nbinom2(), `tweedie(1.5)` = tweedie())
  fit <- glmmTMB(as.formula(formula), sets[[data]], family, ...)
  table <- coef(summary(fit))$cond
  new <- predict(fit, se.fit = TRUE)
  case(data, formula, name, link, list(loglik = c(logLik(fit)), coef = table[, 1], se = table[, 2],
    sd = deviations(VarCorr(fit)$cond), sigma = sigma(fit), eta = new$fit[1:5], eta_se = new$se.fit[1:5]))
}
quadrature <- function(data, formula, name, link, points) {
  family <- get(name)(link)
  control <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-9))
  fit <- glmer(as.formula(formula), sets[[data]], family, nAGQ = points, control = control)
  # With several points lme4 leaves out the saturated model's log-likelihood.
  plain <- glm(reformulas::nobars(as.formula(formula)), family, sets[[data]])
  case(data, formula, name, link, list(points = points, coef = fixef(fit),
    se = sqrt(diag(vcov(fit))), sd = deviations(VarCorr(fit)),
    loglik = c(logLik(fit) + logLik(plain)) + deviance(plain) / 2))
}
linear <- function(data, formula) {
  control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
  fit <- suppressMessages(lmer(as.formula(formula), sets[[data]], control = control))
  table <- coef(summary(fit))
  case(data, formula, "gaussian", "identity", list(criterion = REMLcrit(fit), coef = table[, 1],
    se = table[, 2], df = table[, 3], sd = deviations(VarCorr(fit)), sigma = sigma(fit),
    loglik = c(logLik(refitML(fit))), f = sort(anova(fit, type = 2)$F), eta = fitted(fit)[1:5]))
}

herds <- "cbind(incidence, size - incidence) ~ period + (1 | herd)"
nails <- "severe ~ treatment * month + (1 | patient)"
seizures <- "y ~ lbase * trt + lage + V4 + (1 | subject)"
results <- list(
  laplace = list(
    laplace("toenail", nails, "binomial", "logit"),
    laplace("cbpp", herds, "binomial", "logit"),
    laplace("cbpp", herds, "binomial", "cloglog"),
    laplace("bacteria", "y ~ trt + week + (1 | ID)", "binomial", "probit"),
    laplace("epil", "y ~ lbase + trt + period + (1 + period | subject)", "poisson", "log"),
    laplace("epil", seizures, "negative_binomial", "log"),
    laplace("grouseticks", "TICKS ~ YEAR + cHEIGHT + (1 | LOCATION/BROOD) + (1 | INDEX)", "poisson", "log"),
    laplace("Owls", "SiblingNegotiation ~ FoodTreatment * SexParent + offset(logBroodSize) + (1 | Nest)", "negative_binomial", "log"),
    laplace("Salamanders", "count ~ mined + (1 | site) + (1 | spp)", "negative_binomial", "log"),
    laplace("Salamanders", "count ~ mined + (1 | site) + (1 + mined | spp)", "poisson", "log"),
    laplace("Arabidopsis", "total.fruits ~ nutrient + amd + (1 | popu/gen)", "tweedie(1.5)", "log",
      start = list(psi = 0), map = list(psi = factor(NA))),
    laplace("ChickWeight", "weight ~ Time + Diet + (Time || Chick)", "gamma", "log"),
    laplace("RatPupWeight", "weight ~ Treatment + sex + Lsize + (1 | Litter)", "gamma", "log")),
  quadrature = list(
    quadrature("toenail", nails, "binomial", "logit", 100),
    quadrature("toenail", nails, "binomial", "logit", 5),
    quadrature("cbpp", herds, "binomial", "logit", 25),
    quadrature("bacteria", "y ~ trt + week + (1 | ID)", "binomial", "logit", 25),
    quadrature("bacteria", "y ~ trt + week + (1 | ID)", "binomial", "probit", 25),
    quadrature("epil", seizures, "poisson", "log", 25),
    quadrature("grouseticks", "TICKS ~ YEAR + (1 | BROOD)", "poisson", "log", 25)),
  linear = list(
    linear("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
    linear("sleepstudy", "Reaction ~ Days + (Days || Subject)"),
    linear("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
    linear("Pastes", "strength ~ 1 + (1 | batch/cask)"),
    linear("Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
    linear("cake", "angle ~ recipe * temp + (1 | recipe:replicate)"),
    linear("Oats", "yield ~ nitro + Variety + (1 | Block/Variety)"),
    linear("Machines", "score ~ Machine + (0 + Machine | Worker)"),
    linear("Orthodont", "distance ~ age * Sex + (age | Subject)"),
    linear("RatPupWeight", "weight ~ Treatment + sex + Lsize + (1 | Litter)")))

# Profile intervals: the standard deviations, any correlation, and then the coefficients.
slopes <- lmer(Reaction ~ Days + (Days | Subject), sets$sleepstudy, REML = FALSE)
results$profile <- list(sleepstudy = unname(confint(slopes, quiet = TRUE)),
  cbpp = unname(confint(glmer(as.formula(herds), sets$cbpp, binomial,
    control = glmerControl(tolPwrss = 1e-12)), quiet = TRUE)))
results$effects <- as.data.frame(ranef(lmer(Reaction ~ Days + (Days | Subject), sets$sleepstudy)))[c("grp", "condval", "condsd")]
fruits <- "total.fruits ~ nutrient + amd + (1 | gen)"
free <- glmmTMB(as.formula(fruits), sets$Arabidopsis, tweedie())
results$power <- list(formula = fruits, power = unname(family_params(free)), loglik = c(logLik(free)),
  aic = AIC(free), coef = unname(fixef(free)$cond))
results$data <- Map(function(name, columns) sets[[name]][columns], names(used), used)
results$data$toenail <- NULL
jsonlite::write_json(results, "mixed.json", dataframe = "columns", auto_unbox = TRUE, digits = I(9))
