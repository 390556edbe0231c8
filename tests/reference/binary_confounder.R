# Maximum likelihood with a binary covariate summed out, by R's own glm with that mixture as its
# link. Run from this folder.
births <- read.csv("data/birthwt.csv")

adjusted <- function(name, strength, unexposed, exposed) {
  base <- make.link(name)
  share <- ifelse(births$smoke == 1, exposed, unexposed)
  mixed <- function(f) function(eta) (1 - share) * f(eta) + share * f(eta + strength)
  link <- modifyList(base, list(linkinv = mixed(base$linkinv), mu.eta = mixed(base$mu.eta)))
  family <- if (name == "log") poisson(link) else binomial(link)
  response <- if (name == "log") "ftv" else "low"
  fit <- glm(reformulate(c("smoke", "race", "lwt"), response), family, births,
             start = c(-strength * unexposed, 0, 0, 0, 0), epsilon = 1e-15, maxit = 500)
  list(link = name, strength = strength, unexposed = unexposed, exposed = exposed,
       wanted = unname(coef(summary(fit))["smoke", 1:2]))
}
jsonlite::write_json(
  list(
    adjusted("logit", 1.5, 0.2, 0.6), adjusted("logit", -2, 0.5, 0.1), adjusted("logit", 4, 0.1, 0.4),
    adjusted("probit", 1, 0, 0.7), adjusted("log", 1, 0.3, 0.5)
  ),
  "binary_confounder.json", digits = I(10), auto_unbox = TRUE
)
