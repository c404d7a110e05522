# The server, with no base image. In an unpacked release for Linux:
#   cp /etc/ssl/certs/ca-certificates.crt . && docker build -f docs/deploy/Dockerfile -t belfry .
FROM scratch
# Zone data is in the binary. These roots are for what the server calls over TLS, such as alert webhooks.
COPY ca-certificates.crt /etc/ssl/certs/
COPY belfry /usr/local/bin/
# With no shell, copying is the only way to make a directory that the user can write.
COPY --chown=7420:7420 docs/deploy/empty /data
COPY --chown=7420:7420 docs/deploy/empty /tmp
USER 7420:7420
ENV PATH=/usr/local/bin HOME=/tmp
VOLUME /data
EXPOSE 7420 4222
ENTRYPOINT ["belfry"]
CMD ["server", "--data", "/data", "--name", "belfry", "--http", ":7420", "--nats", ":4222"]
