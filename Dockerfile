FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY . .
RUN node server/build.cjs && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/examples examples
COPY --from=build /app/server/penstock.cjs server/
RUN mkdir /data && chown node /data
USER node
# A published port cannot reach the container's loopback.
ENV PENSTOCK_DATA_DIR=/data PENSTOCK_HOST=0.0.0.0 PENSTOCK_HTTP_HOST=0.0.0.0
VOLUME /data
EXPOSE 5454 5455
ENTRYPOINT ["node", "server/penstock.cjs"]
CMD ["serve"]
