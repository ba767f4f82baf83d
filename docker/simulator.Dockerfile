# The simulator's side. For a model in C++, start from an image that has its simulator.
FROM python:3.11-slim
COPY . /src
RUN pip install --no-cache-dir /src && cosim init /scenario
WORKDIR /scenario
ENTRYPOINT ["cosim"]
