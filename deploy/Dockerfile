# From the repository's root: docker build --file deploy/Dockerfile --tag afterwit:0.3.0 .
FROM python:3.11.17-slim-bookworm AS base

FROM base AS build
WORKDIR /build
# Every locked wheel is checked against its hash. pip then takes from them only what afterwit needs
# to run, so the development tools stay in this stage.
COPY requirements.lock ./
RUN pip download --no-cache-dir --require-hashes --only-binary :all: --requirement requirements.lock --dest wheels
COPY pyproject.toml README.md ./
COPY consumer consumer
RUN pip wheel --no-cache-dir --no-index --find-links wheels --no-deps --wheel-dir dist . \
    && python -m venv --without-pip /opt/afterwit \
    && pip --python /opt/afterwit/bin/python install --no-cache-dir --no-index --find-links wheels \
        "$(echo dist/*.whl)[policies]"

FROM base
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data afterwit \
    && install --directory --owner afterwit --group afterwit /data
COPY --from=build /opt/afterwit /opt/afterwit
ENV PATH=/opt/afterwit/bin:$PATH PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
ENTRYPOINT ["afterwit"]
CMD ["run"]
