data {
  int N;
  int K;
  matrix[N, K] X;
  array[N] int group;
  array[N] int y;
}
transformed data {
  int J = max(group);
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[K] b;
  vector[J] z;
}
transformed parameters {
  vector[J] a = mu + tau * z;
}
model {
  mu ~ normal(0, 2.5);
  tau ~ normal(0, 1);
  b ~ normal(0, 2.5);
  z ~ std_normal();
  y ~ bernoulli_logit_glm(X, a[group], b);
}
