# The R side of effects.py. Arguments: a CSV file, the formula, the family and the link.
given <- commandArgs(TRUE)
data <- read.csv(given[1], stringsAsFactors = TRUE)
formula <- as.formula(given[2])
family <- get(sub("gamma", "Gamma", given[3]))(link = given[4])
model <- glm(formula, family, data)
variables <- attr(terms(formula), "term.labels")
seconds <- c()
while (length(seconds) < 2 || sum(seconds) < 3) {
  timing <- system.time(effects <- marginaleffects::avg_slopes(model, variables = variables))
  seconds <- c(seconds, timing[["elapsed"]])
}
effects <- as.data.frame(effects)[c("term", "contrast", "estimate", "std.error")]
cat(jsonlite::toJSON(list(seconds = min(seconds), effects = effects), digits = NA, auto_unbox = TRUE))
