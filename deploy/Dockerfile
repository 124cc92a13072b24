# Build from the repository's root: docker build --file deploy/Dockerfile --tag uptier .
FROM python:3.11-slim-bookworm AS build

# PyPI's torch for Linux brings gigabytes of CUDA, so the CPU build comes from its makers' index.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/uptier/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY constraints.txt .
RUN python -m venv /opt/uptier \
    && pip install --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch
COPY . .
RUN pip install --constraint constraints.txt .

FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 tesseract-ocr tesseract-ocr-eng tesseract-ocr-kor \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home uptier \
    && install --directory --owner uptier --group uptier /home/uptier/.cache /project
COPY --from=build /opt/uptier /opt/uptier
ENV PATH=/opt/uptier/bin:$PATH HF_HUB_DISABLE_TELEMETRY=1 UPTIER_WEB__HOST=0.0.0.0
USER 10001
WORKDIR /project
EXPOSE 8750
ENTRYPOINT ["uptier"]
CMD ["web"]
