# Generalized estimating equations from geepack.
library(geepack)
data(respiratory); data(dietox)
export <- function(data, name) write.csv(data, file.path("data", paste0(name, ".csv")), row.names = FALSE)
export(transform(respiratory, id = 100 * center + id)[c("id", "visit", "treat", "age", "baseline", "outcome")], "respiratory")
export(transform(subset(dietox, Time <= 6), Weight = round(Weight, 1))[c("Pig", "Time", "Cu", "Weight")], "dietox")
export(MASS::epil[c("subject", "period", "trt", "base", "age", "y")], "epil")
read <- function(name, id, time) {
  data <- read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
  data$cluster <- data[[id]]; data$time <- data[[time]]; data$row <- seq_len(nrow(data))
  transform(data, w = 1 + row %% 3)
}
sets <- list(respiratory = read("respiratory", "id", "visit"), dietox = read("dietox", "Pig", "Time"),
             epil = read("epil", "subject", "period"))
model <- function(data, formula, family, link, gaps = FALSE, weighted = FALSE) as.list(environment())
models <- list(
  model("respiratory", "outcome ~ treat + age + baseline + visit", "binomial", "logit"),
  model("respiratory", "outcome ~ treat + baseline", "binomial", "probit", gaps = TRUE),
  model("epil", "y ~ trt + period + offset(log(base))", "poisson", "log"),
  model("epil", "y ~ trt + log(base) + period", "poisson", "log", gaps = TRUE, weighted = TRUE),
  model("dietox", "Weight ~ Cu + Time", "gamma", "log"),
  model("dietox", "Weight ~ Cu + Time", "gamma", "inverse"),
  model("epil", "log(y + 1) ~ trt + log(base) + period", "gaussian", "identity", gaps = TRUE))

results <- list()
for (m in models) for (structure in c("independence", "exchangeable", "ar1", "unstructured")) {
  if ((m$data == "dietox" || m$weighted) && structure == "unstructured") next
  data <- sets[[m$data]]
  if (m$gaps) data <- data[data$row %% 7 != 0, ]
  if (!m$weighted) data$w <- 1
  family <- get(if (m$family == "gamma") "Gamma" else m$family)(m$link)
  arguments <- list(as.formula(m$formula), family, data, weights = data$w, id = data$cluster,
                    corstr = structure, control = geese.control(epsilon = 1e-12, maxit = 500))
  if (structure == "ar1") arguments$waves <- data$time
  if (structure == "unstructured") {
    # Given waves with gaps, geepack's own unstructured correlation is not safe, so it is spelled out.
    pairs <- apply(combn(4, 2), 2, paste, collapse = ":")
    own <- unlist(lapply(split(data$time, factor(data$cluster, unique(data$cluster))),
                         function(t) apply(combn(t, 2), 2, paste, collapse = ":")))
    arguments$corstr <- "userdefined"
    arguments$zcor <- outer(own, pairs, "==") + 0
  }
  fit <- do.call(geeglm, arguments)
  stopifnot(fit$geese$error == 0)
  # Pan's QIC, from the deviance and the information of independent rows at these estimates.
  mu <- fitted(fit)[, 1]
  working <- data$w * family$mu.eta(family$linkfun(mu))^2 / family$variance(mu)
  penalty <- sum(crossprod(model.matrix(fit) * sqrt(working)) * vcov(fit))
  results[[length(results) + 1]] <- c(m, list(
    correlation = structure, coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))),
    alpha = I(unname(fit$geese$alpha)), scale = unname(fit$geese$gamma),
    qic = sum(family$dev.resids(fit$y, mu, data$w)) + 2 * penalty))
}
respiratory <- sets$respiratory
fit <- geeglm(outcome ~ treat + age + baseline + visit, binomial, respiratory, id = id, corstr = "exchangeable")
jsonlite::write_json(list(models = results, criteria = as.list(QIC(fit))), "gee.json", digits = 10, auto_unbox = TRUE)
