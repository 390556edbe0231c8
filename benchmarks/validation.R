# R's side of validation.py: prints the seconds of each job that is named after the folder.
arguments <- commandArgs(TRUE)
train <- read.csv(file.path(arguments[1], "train.csv"), stringsAsFactors = TRUE)
new <- read.csv(file.path(arguments[1], "new.csv"), stringsAsFactors = TRUE)
count <- as.integer(arguments[2])
suppressMessages(library(rms))
formula <- reformulate(c(grep("^x", names(train), value = TRUE), "g", "e"), "y")
logistic <- lrm(formula, train, x = TRUE, y = TRUE)
plain <- glm(formula, binomial, train)
rates <- glm(update(formula, claims ~ . + offset(log(t))), poisson, train)
expected <- function() predict(rates, new, type = "response")

jobs <- list(
  bootstrap = function() validate(logistic, B = count),
  cv = function() validate(logistic, method = "crossvalidation", B = 10),
  fastbw = function() capture.output(validate(logistic, B = count, bw = TRUE)),
  selection = function() for (k in seq_len(count)) {
    drawn <- train[sample(nrow(train), replace = TRUE), ]
    chosen <- step(do.call(glm, list(formula, binomial, drawn)), trace = 0)
    for (rows in list(drawn, train)) somers2(predict(chosen, rows), rows$y)
  },
  curve = function() val.prob(predict(plain, new, type = "response"), new$y, pl = FALSE),
  decision = function() {
    risk <- predict(plain, new, type = "response")
    sapply(1:99 / 100, function(p) mean((risk >= p) * (new$y - (1 - new$y) * p / (1 - p))))
  },
  lift = function() {
    mu <- expected()
    rising <- order(mu / new$t)
    rowsum(cbind(new$t, new$claims, mu)[rising, ], ceiling(10 * cumsum(new$t[rising]) / sum(new$t)))
  },
  gini = function() {
    rising <- order(expected() / new$t)
    shares <- cumsum(new$claims[rising]) / sum(new$claims)
    1 - sum(new$t[rising] * (shares + c(0, head(shares, -1)))) / sum(new$t)
  },
  actual_expected = function() aggregate(cbind(t, claims, mu = expected()) ~ g, new, sum),
  binary = function() for (strength in c(0.25, 0.5, 1, 1.5, 2)) for (p in c(0, 1, 2, 4, 6, 8) / 10) {
    share <- ifelse(train$e == 1, p, 0.2)
    mixed <- function(f) function(eta) (1 - share) * f(eta) + share * f(eta + strength)
    link <- modifyList(make.link("logit"), list(linkinv = mixed(plogis), mu.eta = mixed(dlogis)))
    summary(glm(formula, binomial(link), train, start = coef(plain)))
  }
)
for (name in arguments[-(1:2)]) {
  once <- function(times) sum(system.time(for (k in seq_len(times)) jobs[[name]](), FALSE)[1:2]) / times
  seconds <- once(1)
  if (seconds < 0.3) seconds <- once(if (seconds < 0.02) 30 else 2)
  cat(seconds, "\n")
}
