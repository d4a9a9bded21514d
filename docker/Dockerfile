# Build it in the checkout: docker build -f docker/Dockerfile -t linesim:local .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md linesim.toml ./
COPY linesim linesim
COPY goldens goldens
COPY personas personas
COPY fixtures fixtures
RUN python -m venv /opt/linesim && /opt/linesim/bin/pip install --no-cache-dir --prefer-binary '.[cluster]'

FROM python:3.11-slim-bookworm
# Install the AMR and G.729 encoders, which no wheel has, and the font for evidence videos.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libopencore-amrnb0 libvo-amrwbenc0 libbcg729-0 fonts-dejavu-core \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes its owner from the folder that it covers, so each must exist already.
RUN useradd --uid 1000 --create-home linesim \
    && install -d -o linesim -g linesim /project /project/.linesim /project/demo-logs /home/linesim/.cache
COPY --from=build /opt/linesim /opt/linesim
ENV PATH=/opt/linesim/bin:$PATH PYTHONUNBUFFERED=1
USER 1000:1000
WORKDIR /project
CMD ["linesim", "--help"]
