# Design-based fits, tests and means from the survey package, on its own data sets.
# Run from this folder: Rscript survey.R
suppressMessages(library(survey))
data(api); data(nhanes); data(scd)
tight <- glm.control(1e-13, 100)
keep <- c("stype", "dnum", "snum", "api00", "ell", "meals", "mobility", "enroll", "sch.wide", "pw")
export <- function(d, name) write.csv(d, paste0("data/", name, ".csv"), row.names = FALSE, quote = FALSE)
export(apistrat[c(keep, "fpc")], "apistrat")
export(apiclus1[c(keep, "fpc")], "apiclus1")
export(apiclus2[c(keep, "fpc1", "fpc2")], "apiclus2")
nhanes <- nhanes[seq(1, nrow(nhanes), 5), ]
nhanes$agecat <- as.integer(nhanes$agecat)
nhanes$WTMEC2YR <- round(nhanes$WTMEC2YR)
export(nhanes, "nhanes")

# A second fit from the first's estimates, since R's covariance is otherwise one iteration old.
fit <- function(formula, design, family = gaussian()) {
  call <- bquote(svyglm(.(formula), design, family = .(family), control = .(tight)))
  found <- eval(call)
  if (inherits(design, "svyrep.design")) return(found)
  call$start <- unname(coef(found))
  eval(call)
}
result <- function(...) {
  found <- fit(...)
  list(coef = coef(found), cov = vcov(found)[, ], df = found$df.residual)
}
score <- api00 ~ ell + meals
target <- sch.wide ~ ell + meals
cholesterol <- HI_CHOL ~ factor(race) + agecat + RIAGENDR
stratified <- svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = apistrat)
clustered <- svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = apiclus1)
health <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = nhanes)
out <- list(
  weights = result(target, svydesign(~1, weights = ~pw, data = apistrat), quasibinomial()),
  stratified = result(score, stratified),
  stratified_domain = result(enroll ~ ell + stype, subset(stratified, meals > 50), quasipoisson()),
  probit = result(target, stratified, quasibinomial("probit")),
  clustered = result(target, clustered, quasibinomial()),
  two_stages = result(score, svydesign(~ dnum + snum, fpc = ~ fpc1 + fpc2, data = apiclus2)),
  two_stages_missing = result(api00 ~ enroll,
    svydesign(~ dnum + snum, weights = ~pw, fpc = ~ fpc1 + fpc2, data = apiclus2)),
  nhanes = result(cholesterol, health, quasibinomial()),
  nhanes_domain = result(HI_CHOL ~ agecat, subset(health, race == 3), quasibinomial())
)
alone <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE,
                   data = subset(nhanes, SDMVSTRA > 76 | SDMVPSU == 1))
for (choice in c("adjust", "average", "certainty")) {
  options(survey.lonely.psu = choice)
  out[[choice]] <- result(cholesterol, alone, quasibinomial())
}

model <- svyglm(cholesterol, health, family = quasibinomial(), control = tight)
wald <- regTermTest(model, ~ factor(race))
out$tests <- list(wald = c(wald$Ftest), wald_p = c(wald$p),
                  rao_scott_p = regTermTest(model, ~ factor(race), method = "LRT")$p)

# Average effects by linearisation: the mean of the rows' own effects, plus the coefficients' part.
known <- nhanes[!is.na(nhanes$HI_CHOL), ]
model <- fit(cholesterol, health, quasibinomial())
x <- model.matrix(model)
w <- known$WTMEC2YR
influence <- (x * w * (known$HI_CHOL - fitted(model))) %*% solve(crossprod(x, x * w * fitted(model) * (1 - fitted(model))))
standardised <- function(sex) {
  x[, "RIAGENDR"] <- sex
  p <- plogis(c(x %*% coef(model)))
  mean <- weighted.mean(p, w)
  list(mean = mean, z = (p - mean) / sum(w) + c(influence %*% colSums(x * w * p * (1 - p))) / sum(w) / w)
}
a <- standardised(1); b <- standardised(2)
z <- matrix(0, nrow(nhanes), 2)
z[!is.na(nhanes$HI_CHOL), ] <- cbind(b$z - a$z, b$z / b$mean - a$z / a$mean)
out$effects <- list(estimate = c(b$mean - a$mean, b$mean / a$mean), se = SE(svytotal(z, health)))
p <- fitted(model)
slopes <- coef(model)["agecat"] * p * (1 - p)
gradient <- colSums(x * w * slopes * (1 - 2 * p)) + (colnames(x) == "agecat") * sum(w * p * (1 - p))
z[!is.na(nhanes$HI_CHOL), 1] <- (slopes - weighted.mean(slopes, w) + c(influence %*% gradient) / w) / sum(w)
out$slope_se <- unname(SE(svytotal(z, health))[1])
means <- svyby(~HI_CHOL, ~race, health, svymean, na.rm = TRUE)
out$means <- list(estimate = coef(means), se = SE(means), overall_se = c(SE(svymean(~HI_CHOL, health, na.rm = TRUE))))

ordered <- svyolr(cut(api00, c(0, 600, 750, 1000)) ~ I(ell / 10) + I(mobility / 10), stratified,
                  control = list(reltol = 1e-15, ndeps = rep(1e-5, 4)))
out$ordinal <- list(coef = coef(ordered)[c(3, 4, 1, 2)], se = SE(ordered)[c(3, 4, 1, 2)])

# Replicate weights, as factors of the sampling weights for each PSU.
set.seed(1)
replicated <- function(formula, design, family, psu, ...) {
  replicates <- as.svrepdesign(design, ...)
  first <- !duplicated(psu)
  c(result(formula, replicates, family), list(
    psu = psu[first], factors = unname(weights(replicates, "replication")[first, ]),
    scale = replicates$scale * replicates$rscales))
}
districts <- svydesign(~dnum, weights = ~pw, data = apiclus1)
out$jk1 <- replicated(target, districts, quasibinomial(), apiclus1$dnum, type = "JK1")
out$bootstrap <- replicated(score, districts, gaussian(), apiclus1$dnum, type = "subbootstrap", replicates = 30)
out$jkn <- replicated(cholesterol, health, quasibinomial(), 10 * nhanes$SDMVSTRA + nhanes$SDMVPSU, type = "JKn", mse = TRUE)
halves <- 2 * cbind(c(1, 0, 1, 0, 1, 0), c(1, 0, 0, 1, 0, 1), c(0, 1, 1, 0, 0, 1), c(0, 1, 0, 1, 1, 0))
arrests <- function(factors, ...) result(alive ~ arrests, suppressWarnings(
  svrepdesign(data = scd, repweights = factors, weights = rep(1, 6), ...)), quasipoisson())
out$scd <- list(data = scd, halves = halves, brr = arrests(halves, type = "BRR"),
                fay = arrests(0.3 + 0.7 * halves, type = "Fay", rho = 0.3),
                sdr = arrests(0.3 + 0.7 * halves, type = "successive-difference"),
                jk2 = arrests(0.3 + 0.7 * halves, type = "JK2"))

# A multinomial fit has no peer in survey, so its jackknife refits it with nnet.
categories <- function(w, data) c(t(coef(nnet::multinom(stype ~ I(meals / 10), data, weights = w / mean(w),
  trace = FALSE, reltol = 1e-15, maxit = 1000))))
found <- withReplicates(as.svrepdesign(districts, type = "JK1"), categories)
out$multinomial <- list(coef = coef(found), se = SE(found))
jsonlite::write_json(out, "survey.json", digits = NA, dataframe = "columns", auto_unbox = TRUE)
