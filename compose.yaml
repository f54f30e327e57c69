# Servers for `npm start`, for those who have Docker. Start one and pass its URL:
#
#   docker compose up --wait mysql      DATABASE_URL=mysql://sample:sample@127.0.0.1:33061/sample npm start
#   docker compose up --wait mariadb    DATABASE_URL=mariadb://sample:sample@127.0.0.1:33062/sample npm start
#   docker compose up --wait postgres   DATABASE_URL=postgres://sample:sample@127.0.0.1:54321/sample npm start
#
# `docker compose down --volumes` removes them and their data.
services:
  mysql:
    image: mysql:8.4
    ports: ['127.0.0.1:33061:3306']
    environment:
      MYSQL_DATABASE: sample
      MYSQL_USER: sample
      MYSQL_PASSWORD: sample
      MYSQL_RANDOM_ROOT_PASSWORD: 'yes'
    healthcheck:
      # Over TCP, because the server that the image runs while it sets up listens on a socket only.
      test: mysqladmin ping --host=127.0.0.1 --user=sample --password=sample
      interval: 2s
      retries: 60

  mariadb:
    image: mariadb:10.11
    ports: ['127.0.0.1:33062:3306']
    environment:
      MARIADB_DATABASE: sample
      MARIADB_USER: sample
      MARIADB_PASSWORD: sample
      MARIADB_RANDOM_ROOT_PASSWORD: 'yes'
    healthcheck:
      test: mariadb-admin ping --host=127.0.0.1 --user=sample --password=sample
      interval: 2s
      retries: 60

  postgres:
    image: postgres:15
    ports: ['127.0.0.1:54321:5432']
    environment:
      POSTGRES_DB: sample
      POSTGRES_USER: sample
      POSTGRES_PASSWORD: sample
    healthcheck:
      test: pg_isready --host=127.0.0.1 --username=sample
      interval: 2s
      retries: 60
