# The agents' side. Name the learners that it needs, as in --build-arg EXTRAS=sb3,report.
FROM python:3.13-slim
ARG EXTRAS=report
COPY . /src
RUN pip install --no-cache-dir "/src[${EXTRAS}]" && cosim init /scenario
WORKDIR /scenario
ENTRYPOINT ["cosim"]
