# From the repository's root: docker build -f docs/deploy/Dockerfile -t belfry .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make install PREFIX=/out

# Alpine has the shell that scripts need, so the image also serves as a host.
FROM alpine:3
RUN adduser -D -u 7420 belfry && mkdir -m 700 /data && chown belfry /data
COPY --from=build /out/bin/belfry /usr/local/bin/belfry
USER belfry
VOLUME /data
EXPOSE 7420 4222
ENTRYPOINT ["belfry"]
CMD ["server", "--data", "/data", "--name", "belfry", "--http", ":7420", "--nats", ":4222"]
