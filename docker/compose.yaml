# This runs the daemon, the demo agent, a Dask scheduler and two workers. docs/deploying.md explains it.
name: linesim

x-linesim: &linesim
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  daemon:
    <<: *linesim
    command: linesim serve --host 0.0.0.0 --port 8750 --allow-host daemon --cluster tcp://scheduler:8786
    environment:
      LINESIM_TOKEN: ${LINESIM_TOKEN:?set it to a long random text, such as openssl rand -hex 24 prints}
    env_file:
      - {path: .env, required: false}  # This holds the agents' secrets, which no other service gets.
    ports:
      - 127.0.0.1:8750:8750
    volumes:
      - ${LINESIM_CONFIG:-./linesim.toml}:/project/linesim.toml:ro
      - ${LINESIM_PROJECT:-..}/goldens:/project/goldens:ro
      - ${LINESIM_PROJECT:-..}/personas:/project/personas:ro
      - ${LINESIM_PROJECT:-..}/fixtures:/project/fixtures:ro
      - runs:/project/.linesim
      - demo-logs:/project/demo-logs:ro
      - models:/home/linesim/.cache
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8750/health')"]
      interval: 10s
      start_period: 10m
    depends_on:
      demo-agent: {condition: service_healthy}
      worker: {condition: service_started}

  # It takes SIP on 5060/udp, and two UDP ports in 10000-20000 for each call. The workers reach
  # them over the compose network, so none is published.
  demo-agent:
    <<: *linesim
    command: linesim demo-agent --host 0.0.0.0 --port 5060 --log-dir demo-logs
    volumes:
      - demo-logs:/project/demo-logs
      - models:/home/linesim/.cache
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 7860)).close()"]
      interval: 10s
      start_period: 10m  # It first downloads its models.

  # Whoever reaches 8786 can run any code on the workers. Never publish it without TLS.
  scheduler:
    <<: *linesim
    command: dask scheduler --host scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:8787
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8787/health')"]
      interval: 10s
      start_period: 1m

  # Workers dial out, from a port that the system picks, with RTP in the agent's rtp_ports. That passes
  # Docker's NAT if the agent uses symmetric RTP. For other agents, see docs/deploying.md.
  worker:
    <<: *linesim
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 2 --no-nanny --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:0
    deploy:
      replicas: 2
    volumes:
      - models:/home/linesim/.cache
    depends_on:
      scheduler: {condition: service_healthy}

volumes:
  runs:
  demo-logs:
  models:
