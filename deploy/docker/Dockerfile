# From the top of the checkout: docker build -f deploy/docker/Dockerfile -t somwatch .
FROM python:3.15-slim

WORKDIR /opt/somwatch/source
COPY pyproject.toml constraints.txt README.md ./
COPY somwatch somwatch
RUN python -m venv /opt/somwatch/venv \
    && /opt/somwatch/venv/bin/pip install --no-cache-dir \
        --constraint constraints.txt --build-constraint constraints.txt \
        ".[fast,mqtt,opcua,kafka,vibration]"

COPY deploy/docker/somwatch.yaml /etc/somwatch/somwatch.yaml
# A new volume takes the owner of the folder that it is mounted on.
RUN install -d -o 19766 -g 19766 /var/lib/somwatch /var/lib/somwatch/models

# A number, so that Kubernetes can verify runAsNonRoot.
USER 19766:19766
WORKDIR /var/lib/somwatch
# Compiled code is kept on the volume, so only the first start waits for it.
ENV PATH=/opt/somwatch/venv/bin:$PATH NUMBA_CACHE_DIR=/var/lib/somwatch/cache
VOLUME /var/lib/somwatch
EXPOSE 19766

HEALTHCHECK --interval=10s --start-period=2m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:19766/-/ready')"]
ENTRYPOINT ["somwatch"]
CMD ["serve", "-c", "/etc/somwatch/somwatch.yaml"]
