# What mirt.py compares with. Usage: Rscript mirt.R FOLDER, which holds answers.csv and groups.csv.
suppressMessages(library(mirt))
setwd(commandArgs(TRUE)[1])
set.seed(1)
answers <- read.csv("answers.csv")
groups <- read.csv("groups.csv")[[1]]

model <- mirt(answers, 1, "2PL", verbose = FALSE)
drawn <- fscores(model, plausible.draws = 100, plausible.type = "normal")
squares <- Reduce(`+`, lapply(drawn, function(theta) {
  itemfit(model, "infit", Theta = theta)[c("infit", "outfit")]
})) / length(drawn)
by_score <- itemfit(model, "S_X2")
both <- bfactor(answers, groups, verbose = FALSE, technical = list(NCYCLES = 2000))
loadings <- summary(both, verbose = FALSE)$rotF
items <- data.frame(
  squares,
  sum_score_p = by_score$p.S_X2,
  general = loadings[, 1],
  specific = rowSums(loadings[, -1])
)
write.csv(items, "items.csv", row.names = FALSE)
write.csv(personfit(model)["Zh"], "persons.csv", row.names = FALSE)

test <- data.frame(
  alpha = itemstats(answers)$overall$alpha,
  marginal = marginal_rxx(model),
  empirical = unname(empirical_rxx(fscores(model, full.scores.SE = TRUE))),
  error = testinfo(model, matrix(0))^-0.5
)
write.csv(test, "test.csv", row.names = FALSE)
cat("mirt", format(packageVersion("mirt")), "\n")
