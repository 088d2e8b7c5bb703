data {
  int N;
  array[N] int person;
  array[N] int item;
  array[N] int y;
}
parameters {
  real mu;
  real<lower=0> tau_person;
  real<lower=0> tau_item;
  vector[max(person)] ability;
  vector[max(item)] ease;
}
model {
  mu ~ normal(0, 2.5);
  tau_person ~ normal(0, 2);
  tau_item ~ normal(0, 2);
  ability ~ normal(0, tau_person);
  ease ~ normal(mu, tau_item);
  y ~ bernoulli_logit(ability[person] + ease[item]);
}
