FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --features mongodb && mkdir /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/sparsedb /usr/local/bin/sparsedb
COPY --from=build --chown=nonroot:nonroot /data /data
# The default data folder, ./sparsedb-data, falls inside the volume.
WORKDIR /data
VOLUME /data
# Beyond loopback the server asks for --credentials or --allow-anonymous; the image chooses neither.
ENV SPARSEDB_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["sparsedb"]
CMD ["serve"]
