data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int y;
}
parameters {
  ordered[4] cut;
  vector[K] b;
}
model {
  cut ~ normal(0, 3);
  b ~ normal(0, 2.5);
  y ~ ordered_logistic_glm(X, b, cut);
}
