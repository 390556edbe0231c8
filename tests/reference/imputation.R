# Imputations of MASS's `survey` by mice, and its pooled results for them.
suppressMessages({library(mice); library(MASS); library(nnet); library(splines); library(sandwich)})
students <- with(survey, data.frame(
  sex = Sex, age = Age, height = Height, span = Wr.Hnd, pulse = Pulse, clap = Clap,
  exercise = factor(Exer, labels = c("frequent", "no", "some")), smokes = as.integer(Smoke != "Never")))
write.csv(students, "../../examples/students.csv", row.names = FALSE, quote = FALSE, na = "")
imputed <- mice(students, m = 6, seed = 1, printFlag = FALSE)
write.csv(complete(imputed, "long", include = TRUE), "data/students_imputed.csv", row.names = FALSE, quote = FALSE)
sets <- lapply(complete(imputed, "all"), transform, group = seq_along(age) %% 25,
               grade = cut(pulse, c(0, 68, 80, 200), ordered_result = TRUE))
m <- length(sets)

each <- function(fit) lapply(sets, fit)
pooled <- function(fits) {
  result <- pool(as.mira(fits))
  table <- summary(result, conf.int = TRUE)
  list(estimate = table$estimate, std_error = table$std.error, df = table$df, p_value = table$p.value,
       conf_low = table$`2.5 %`, conf_high = table$`97.5 %`, fmi = result$pooled$fmi)
}
joint <- function(large, small) as.vector(D1(as.mira(large), as.mira(small))$result)[1:4]
scalar <- function(pairs, df) {
  result <- pool.scalar(sapply(pairs, `[`, 1), sapply(pairs, `[`, 2), n = df + 1, k = 1)
  list(estimate = result$qbar, std_error = sqrt(result$t), df = result$df, fmi = result$fmi)
}
exact <- glm.control(1e-14, 100)
of_glm <- function(formula, family) {
  # glm's covariance is from the weights before its last step, so it starts again at the estimates.
  each(function(d) glm(formula, family, d, control = exact, start = coef(glm(formula, family, d, control = exact))))
}
models <- list(
  logistic = list(smokes ~ height + pulse + clap + exercise, binomial),
  linear = list(pulse ~ height + sex + clap + exercise, gaussian),
  gamma = list(height ~ span + pulse + clap + exercise, Gamma("log")))
results <- lapply(models, function(model) {
  fits <- of_glm(model[[1]], model[[2]])
  without <- function(change) joint(fits, of_glm(update(model[[1]], change), model[[2]]))
  list(table = pooled(fits), exercise = without(~ . - exercise), all = without(~1))
})

# The knots are those of the first data set.
knots <- attributes(ns(sets[[1]]$height, 3))
results$spline <- pooled(of_glm(pulse ~ ns(height, knots = knots$knots, Boundary.knots = knots$Boundary.knots), gaussian))
results$multinomial <- pooled(each(function(d) multinom(exercise ~ I(pulse / 10 - 7) + sex, d, trace = FALSE, reltol = 1e-16, maxit = 1000, Hess = TRUE, model = TRUE)))
results$ordinal <- pooled(each(function(d) polr(grade ~ I(height / 10 - 17) + sex, d, Hess = TRUE, control = list(reltol = 1e-16))))

fits <- of_glm(models$logistic[[1]], binomial)
results$clustered <- scalar(Map(function(fit, d) c(coef(fit)[["pulse"]], vcovCL(fit, d$group, type = "HC0")["pulse", "pulse"]), fits, sets), 24)
# The mean risk with every row at one level of exercise, and its gradient.
risk <- function(fit, d, level) {
  d$exercise[] <- level
  x <- model.matrix(formula(fit), d)
  p <- plogis(drop(x %*% coef(fit)))
  c(mean(p), colMeans(x * p * (1 - p)))
}
effect <- function(transform) scalar(Map(function(fit, d) {
  value <- transform(risk(fit, d, "some")) - transform(risk(fit, d, "frequent"))
  c(value[1], value[-1] %*% vcov(fit) %*% value[-1])
}, fits, sets), df.residual(fits[[1]]))
results$difference <- effect(identity)
results$log_ratio <- effect(function(value) c(log(value[1]), value[-1] / value[1]))
results$prediction <- scalar(lapply(fits, function(fit) {
  found <- predict(fit, data.frame(height = 170, pulse = 90, clap = "Right", exercise = "some"), se.fit = TRUE)
  c(found$fit, found$se.fit^2)
}), df.residual(fits[[1]]))
writeLines(jsonlite::toJSON(results, digits = 12, auto_unbox = TRUE), "imputation.json")
