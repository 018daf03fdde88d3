FROM python:3.14-slim AS build
COPY pyproject.toml README.md /source/
COPY spamd /source/spamd
COPY plugins /source/plugins
RUN python3 -m venv /opt/spamd-3lm && /opt/spamd-3lm/bin/pip install --no-cache-dir '/source[postgresql]'

FROM python:3.14-slim
COPY --from=build /opt/spamd-3lm /opt/spamd-3lm
RUN useradd --uid 10024 --user-group --no-create-home --home-dir /var/lib/spamd-3lm spamd-3lm \
    && install --directory --owner spamd-3lm --group spamd-3lm --mode 700 /var/lib/spamd-3lm

# The state is then in /var/lib/spamd-3lm, and the settings are read from /etc/spamd-3lm/config.toml.
ENV PATH=/opt/spamd-3lm/bin:/usr/local/bin:/usr/bin:/bin XDG_STATE_HOME=/var/lib
USER 10024:10024
VOLUME /var/lib/spamd-3lm
EXPOSE 10080
HEALTHCHECK --start-period=60s --timeout=15s \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 10080); c.request('GET', '/health'); r = c.getresponse(); print(r.read().decode()); exit(r.status != 200)"]
ENTRYPOINT ["spamd"]
CMD ["run", "--service", "--web", "0.0.0.0:10080"]
