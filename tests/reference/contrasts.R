# Contrasts from emmeans, and functions of the coefficients from car and MASS.
suppressMessages({ library(emmeans); library(splines) })
tight <- glm.control(epsilon = 1e-14, maxit = 100)
births <- read.csv("data/birthwt.csv", stringsAsFactors = TRUE)

rows <- function(means, method, adjust = "none", ...) {
  found <- summary(contrast(means, method, ...), infer = TRUE, adjust = adjust)
  limits <- grep("CL$", names(found))
  list(estimate = found$estimate, std_error = found$SE, p_value = found$p.value,
       conf_low = found[[limits[1]]], conf_high = found[[limits[2]]])
}
# emmeans orders the pairs a - b, a - c, b - c. Ours are the same pairs, reversed in sign.
pairs_of <- function(means, adjust) {
  found <- rows(means, "pairwise", adjust)
  modifyList(found, list(estimate = -found$estimate, conf_low = -found$conf_high,
                         conf_high = -found$conf_low))
}
logit <- glm(low ~ ns(age, 3) * smoke + race * smoke + lwt * race, binomial, births, control = tight)
linear <- lm(lwt ~ race * smoke + age, births)
out <- list()
for (adjust in c("none", "holm", "bonferroni", "sidak", "fdr", "tukey", "scheffe")) {
  out[[paste("logit", adjust)]] <- pairs_of(emmeans(logit, ~ race | smoke), adjust)
  out[[paste("linear", adjust)]] <- pairs_of(emmeans(linear, ~ race | smoke), adjust)
}
set.seed(1)
out$dunnett <- rows(emmeans(linear, ~ race | smoke), "trt.vs.ctrl", "mvt")
out$averaged <- rows(suppressMessages(emmeans(logit, ~ smoke)), "trt.vs.ctrl")
out$spline <- rows(emmeans(logit, ~ age | smoke, at = list(age = c(20, 25, 35))), "trt.vs.ctrl")
out$slope <- rows(emmeans(logit, ~ lwt | race, at = list(lwt = 0:1)), "trt.vs.ctrl")

delta <- function(fit, text, names) {
  found <- car::deltaMethod(fit, text, parameterNames = names)
  list(estimate = found$Estimate, std_error = found$SE, conf_low = found[[3]], conf_high = found[[4]])
}
# The budworm experiment of Collett (1991), as given in MASS's help for dose.p.
budworm <- data.frame(ldose = rep(0:5, 2), sex = rep(c("M", "F"), each = 6),
                      dead = c(1, 4, 9, 13, 18, 20, 0, 2, 6, 10, 12, 16))
probit <- glm(cbind(dead, 20 - dead) ~ sex + ldose, binomial("probit"), budworm, control = tight)
doses <- MASS::dose.p(probit, cf = c(1, 3), p = c(0.5, 0.9))
out$doses <- list(estimate = as.vector(doses), std_error = as.vector(attr(doses, "SE")))
out$power <- delta(probit, "2^(-(a + m) / d) * sqrt(d)", c("a", "m", "d"))
both <- glm(low ~ smoke * ui, binomial, births, control = tight)
out$reri <- delta(both, "exp(s + u + i) - exp(s) - exp(u) + 1", c("a", "s", "u", "i"))
jsonlite::write_json(out, "contrasts.json", digits = NA, auto_unbox = TRUE)
