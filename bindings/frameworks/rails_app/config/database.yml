development: &default
  url: <%= ENV.fetch('DATABASE_URL') %>
  pool: 5
production: *default
