FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/cli --root /installed

FROM debian:bookworm-slim
# Flows, subscriptions and PostgreSQL check their servers' certificates against these.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 crosstie \
    && install -d -o crosstie -m 700 /data
COPY --from=build /installed/bin/crosstie /usr/local/bin/crosstie
USER 10001
WORKDIR /data
VOLUME /data
ENV CROSSTIE_DB=/data/crosstie.db CROSSTIE_LISTEN=0.0.0.0:7070
EXPOSE 7070
ENTRYPOINT ["crosstie"]
CMD ["serve"]
