-- Each new image in a volume is sent to a model, and its caption is stored.
-- psql -v folder="'file:///a/folder/under/a/volume/root'" -v base_url="'https://api.example.com/v1'" \
--      -v api_key="'...'" -v model="'a-vision-model'" -f images-to-captions.sql
CREATE SCHEMA gallery;
CREATE API CONNECTION vision TYPE ai_function BASE_URL = :base_url API_KEY = :api_key MODEL = :model;

CREATE EXTERNAL VOLUME gallery.uploads LOCATION :folder
DIRECTORY = (ENABLE = true, AUTO_REFRESH = true, REFRESH_INTERVAL_IN_SECONDS = 1) RECURSIVE = true;
CREATE STREAM gallery.new_files ON VOLUME gallery.uploads;

CREATE TABLE gallery.captions (path text, caption text);

CREATE TASK gallery.caption WHEN SYSTEM$STREAM_HAS_DATA('gallery.new_files') AS
INSERT INTO gallery.captions
SELECT relative_path, AI_COMPLETE('vision', 'Caption this', get_presigned_url(VOLUME gallery.uploads, relative_path))
FROM gallery.new_files
WHERE __change_type IN ('INSERT', 'UPDATE_AFTER') AND relative_path SIMILAR TO '%.(png|jpg)';
