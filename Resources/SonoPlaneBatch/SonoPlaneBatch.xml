<?xml version="1.0" encoding="UTF-8"?>
<executable>
  <category>Ultrasound</category>
  <title>SonoPlane Batch</title>
  <description>Finds planes in every volume of a directory tree and measures every image, and writes results.csv and a report for each. Run it again to resume. Open the output directory under "Review a batch" in Plane Localizer or Biometry to check the cases that need review. For research, not diagnosis.</description>
  <contributor>SonoPlane contributors</contributor>
  <parameters>
    <label>Directories</label>
    <description>The input and output directories.</description>
    <directory>
      <name>scans</name>
      <label>Scans</label>
      <channel>input</channel>
      <index>0</index>
      <description>A directory of volumes, DICOM series, images and cines. Subdirectories are included.</description>
    </directory>
    <directory>
      <name>out</name>
      <label>Output</label>
      <channel>output</channel>
      <index>1</index>
      <description>For results.csv, index.html and the reports.</description>
    </directory>
    <string>
      <name>summary</name>
      <label>Outcome</label>
      <channel>output</channel>
      <description>How many inputs have each status.</description>
    </string>
  </parameters>
  <parameters advanced="true">
    <label>Advanced</label>
    <description>Processes and models.</description>
    <integer>
      <name>workers</name>
      <label>Workers</label>
      <longflag>workers</longflag>
      <description>The number of parallel processes. 0 means the number of cores, up to 8.</description>
      <default>0</default>
      <constraints><minimum>0</minimum><maximum>64</maximum><step>1</step></constraints>
    </integer>
    <string>
      <name>models</name>
      <label>Model directory</label>
      <longflag>models</longflag>
      <description>A custom model directory. Leave it empty for the shipped models.</description>
    </string>
  </parameters>
</executable>
